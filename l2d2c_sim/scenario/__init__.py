"""The scenario schema, its units and its loading."""

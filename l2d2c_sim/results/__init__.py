"""The run folder: tables, metrics and the summary."""

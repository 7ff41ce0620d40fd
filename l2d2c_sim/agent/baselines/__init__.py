"""The baselines as nodes."""

"""Readers of the topology files and churn traces that users bring."""

"""Readers of the topology files and traces that users bring."""

"""Graphs, routes, bandwidth and faults, without a clock."""

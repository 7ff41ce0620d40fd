"""Invariants, expectations, and the comparison of two runs."""

"""Agents that move about a field, and the contacts that follow from their paths."""

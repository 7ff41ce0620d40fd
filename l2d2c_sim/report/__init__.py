"""Figures drawn from recorded tables alone."""

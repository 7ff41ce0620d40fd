"""Fitting the surrogate learner to real runs."""

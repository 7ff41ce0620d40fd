"""Learners and their engines."""

"""Masks that are carried from contact to contact, by flooding or in a few copies."""

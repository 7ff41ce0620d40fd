"""Peers that lie, under any protocol that exchanges masks."""

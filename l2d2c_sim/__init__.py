"""A simulator of collective lifelong learning over real networks."""

"""MOSAIC, by the authors of L2D2-C: agents find masks by an embedding of the task, and combine them."""

"""The network as planned: generated or read from a file, with the agents placed on it."""

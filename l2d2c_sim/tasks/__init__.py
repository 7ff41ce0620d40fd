"""The environments that agents learn."""

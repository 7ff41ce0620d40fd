"""The L2D2-C protocol as state machines without I/O."""

"""Time, random streams, mask handles, records and the node interface."""

"""What any method may use: the agent's loop, membership, discovery and the wire. None of it does I/O."""

"""The agent as a node, and the evaluator that watches it."""

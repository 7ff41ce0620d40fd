# The connection-drop experiment with 50% of queries cancelled.
extends: drop0.yaml
network: {query_drop: 50%}

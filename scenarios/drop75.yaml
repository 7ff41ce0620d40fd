# The connection-drop experiment with 75% of queries cancelled.
extends: drop0.yaml
network: {query_drop: 75%}

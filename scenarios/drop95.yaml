# The connection-drop experiment with 95% of queries cancelled.
extends: drop0.yaml
network: {query_drop: 95%}

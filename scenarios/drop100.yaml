# The connection-drop experiment with every query cancelled, so nothing is shared.
extends: drop0.yaml
network: {query_drop: 100%}

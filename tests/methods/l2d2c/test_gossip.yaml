# Gossip asks `fanout` peers.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
agents: {count: 8}
protocol: {discovery: gossip, fanout: 2}
expect:
  events:
    - {message: {kind: IDQ, from: 0}, count: 12}

# A window of 1 s lets the same reply in.
extends: trio.yaml
learner: {script: {1: {0: [0.6]}, 2: {0: [0.9]}}}
network: {per_node: {2: {uplink: 1 kbit/s}}}
protocol: {reply_window: 1 s}
expect:
  events:
    - {message: {kind: MR, from: 0, to: 2}, after: 11 s, before: 11 s, count: 1}

# A tie goes to the lowest id, although its reply comes second.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}, 2: {0: [0.9]}}}
network: {per_node: {1: {uplink: 10 kbit/s}}}
expect:
  events:
    - {message: {kind: MR, from: 0}, before: 11 s, count: 1}
    - {message: {kind: MR, from: 0, to: 1}, before: 11 s, count: 1}

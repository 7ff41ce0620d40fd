# A better reply that misses the window loses to one that came in time.
extends: trio.yaml
learner: {script: {1: {0: [0.6]}, 2: {0: [0.9]}}}
network: {per_node: {2: {uplink: 1 kbit/s}}}
expect:
  events:
    - {message: {kind: QR, from: 2, to: 0, outcome: delivered}, before: 19 s, count: 1}
    - {message: {kind: MR, from: 0, to: 1}, before: 19 s, count: 1}
    - {message: {kind: MR, from: 0, to: 2}, before: 19 s, count: 0}

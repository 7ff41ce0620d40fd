# One request goes out, to the best of those who replied.
extends: trio.yaml
learner: {script: {1: {0: [0.6]}, 2: {0: [0.9]}}}
expect:
  events:
    - {message: {kind: QR, to: 0}, count: 2}
    - {message: {kind: MR, from: 0}, count: 1}
    - {message: {kind: MR, from: 0, to: 2}, count: 1}

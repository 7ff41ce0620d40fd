# A mask that is better by less than the margin is not offered.
extends: trio.yaml
learner: {script: {0: {0: [0.5]}, 1: {0: [0.55]}, 2: {0: [0.5]}}}
expect:
  events:
    - {message: {kind: IDQ, outcome: delivered}, count: 36}
    - {message: {kind: QR}, count: 0}

# The margin holds below zero too: -0.95 does not beat -1, and -0.5 does.
extends: trio.yaml
learner: {script: {0: {0: [-1]}, 1: {0: [-0.95]}, 2: {0: [-0.5]}}}
expect:
  events:
    - {message: {kind: QR, from: 1}, count: 0}
    - {adopt: {agent: 0, from: 2, performance: -0.5}, count: 1}

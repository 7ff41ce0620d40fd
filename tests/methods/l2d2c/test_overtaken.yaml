# The asker has caught up by the time that it could adopt, and keeps its own.
extends: trio.yaml
learner: {script: {0: {0: [0, 0.85]}, 1: {0: [0.9]}}}
expect:
  events:
    - {message: {kind: MTR, to: 0, outcome: delivered}, count: 1}
    - {adopt: {agent: 0}, count: 0}

# A mask takes 25 s. The repeated request is ignored, and the mask still counts.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
network: {bandwidth: 17.536 kB/s}
expect:
  events:
    - {expired: {agent: 0}, before: 26 s, count: 1}
    - {message: {kind: MR, from: 0}, count: 2}
    - {message: {kind: MTR, to: 0}, count: 1}
    - {adopt: {agent: 0, from: 1}, after: 40 s, before: 40 s, count: 1}

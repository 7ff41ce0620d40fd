# A lost mask is asked for again, and the provider sends it again.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
faults: [{drop: {kind: MTR, to: 0}}]
expect:
  events:
    - {message: {kind: MTR, to: 0, outcome: lost}, count: 1}
    - {message: {kind: MTR, to: 0, outcome: delivered}, after: 30.2 s, before: 30.3 s, count: 1}
    - {adopt: {agent: 0, from: 1}, after: 40 s, before: 40 s, count: 1}

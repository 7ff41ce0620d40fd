# Without amnesia, a provider that restarts still has its mask.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
faults: [{at: 10.1 s, crash: [1], for: 50 ms}]
expect:
  events:
    - {adopt: {agent: 0, from: 1, performance: 0.9}, before: 20 s, count: 1}

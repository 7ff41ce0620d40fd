# A mask is adopted although the asker is on another task by then.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
curriculum: {order: [0, 1], slots: 2, steps_per_slot: 2}
protocol: {queries_per_slot: 2}
network: {bandwidth: 43.84 kB/s}
expect:
  events:
    - {adopt: {agent: 0, task: 0, from: 1}, after: 30 s, before: 30 s, count: 1}

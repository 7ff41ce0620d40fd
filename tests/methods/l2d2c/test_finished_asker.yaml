# An agent that has finished adopts as soon as the mask is there.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
curriculum: {steps_per_slot: 2}
protocol: {queries_per_slot: 2}
network: {bandwidth: 43.84 kB/s}
expect:
  events:
    - {finish: {agent: 0}, before: 20 s}
    - {adopt: {agent: 0, from: 1}, after: 20.2 s, before: 20.3 s, count: 1}

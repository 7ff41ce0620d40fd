# On a ring, a mask passes from neighbour to neighbour.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
agents: {count: 6}
network: {topology: ring}
protocol: {discovery: neighbours}
expect:
  events:
    - {message: {kind: IDQ, from: 0}, count: 12}
    - {message: {kind: IDQ, from: 0, to: 3}, count: 0}
    - {adopt: {agent: 5, from: 0, performance: 0.9}, count: 1}

# A hub names the second best once the asker has found the best one dead.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}, 2: {0: [0.6]}}}
agents: {per_agent: {0: {start: 20 s}}}
protocol: {discovery: hub, hubs: [2]}
faults: [{at: 15 s, crash: [1]}]
expect:
  events:
    - {message: {kind: MR, from: 0, to: 1, cause: refused}, count: 1}
    - {adopt: {agent: 0, from: 2, performance: 0.6}, before: 40 s, count: 1}

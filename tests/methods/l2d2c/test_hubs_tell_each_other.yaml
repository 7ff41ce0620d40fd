# The asker and the provider have different hubs.
extends: trio.yaml
learner: {script: {3: {0: [0.9]}}}
agents: {count: 4, per_agent: {3: {start: 0 s}}}
protocol: {discovery: hub, hubs: 2}
expect:
  events:
    - {message: {kind: DIRECTORY, from: 1, to: 0}, after: 10.01 s, before: 10.02 s, count: 1}
    - {message: {kind: IDQ, from: 2, to: 1}, count: 0}
    - {adopt: {agent: 2, performance: 0.9}, before: 30 s, count: 1}

# After a partition, only a probe tells each side that the other is back.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
agents: {count: 2, per_agent: {2: null}}
protocol: {probe_interval: 22 s, connect_timeout: 2 s}
faults: [{at: 0 s, partition: [[0], [1]], for: 15 s}]
expect:
  events:
    - {offline: {agent: 0, peer: 1}, after: 2 s, before: 2 s, count: 1}
    - {message: {kind: PROBE, from: 0}, after: 24 s, before: 24 s, count: 1}
    - {message: {kind: IDQ}, after: 1 s, before: 29 s, count: 0}
    - {adopt: {agent: 0, from: 1}, after: 40 s, before: 40 s, count: 1}

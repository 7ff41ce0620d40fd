# With no hub left, an agent gossips.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
protocol: {discovery: hub, hubs: [2]}
faults: [{at: 5 s, crash: [2]}]
expect:
  events:
    - {message: {kind: IDQ, from: 0, to: 1}, after: 20 s, before: 20 s, count: 1}
    - {adopt: {agent: 0, from: 1}, before: 30 s, count: 1}

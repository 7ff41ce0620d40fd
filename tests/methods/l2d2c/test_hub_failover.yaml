# Agent 2 finds its hub gone, moves to the other, and gets a mask through it.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
protocol: {discovery: hub, hubs: 2}
faults: [{at: 5 s, crash: [0]}]
expect:
  events:
    - {hub: {agent: 2, peer: 1}, after: 13 s, before: 13 s, count: 1}
    - {adopt: {agent: 2, from: 1}, after: 30 s, before: 30 s, count: 1}

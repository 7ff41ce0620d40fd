# A hub that restarts gets its directory back from the reports of an agent that has finished.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
agents: {per_agent: {0: {start: 100 s}}}
curriculum: {per_agent: {2: [1]}}
protocol: {discovery: hub, hubs: [2], report_interval: 20 s}
faults: [{at: 70 s, crash: [2], for: 1 s}]
expect:
  events:
    - {adopt: {agent: 0, from: 1}, before: 110 s, count: 1}

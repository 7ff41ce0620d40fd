# Three report intervals after a provider died, the hub no longer names it.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
agents: {per_agent: {0: {start: 35 s}}}
protocol: {discovery: hub, hubs: [2], report_interval: 6 s}
faults: [{at: 15 s, crash: [1]}]
expect:
  events:
    - {message: {kind: IDQ, from: 0, outcome: delivered}, count: 6}
    - {message: {kind: QR, to: 0}, count: 0}

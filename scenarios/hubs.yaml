# 24 agents on four hubs. One hub crashes, and its leaves move to their second hub.
agents: {count: 24}
tasks: {count: 32}
curriculum: {slots: 16}
protocol: {discovery: hub}
network:
  topology: {kind: hubs, hubs: 4, hubs_per_leaf: 2}
  latency: 10 ms
  bandwidth: 100 Mbit/s
faults:
  - {at: 5 min, crash: {hubs: 1}, for: 3 min}
evaluation: {watch: [collective, each]}

# 24 agents on a random graph with three links each, asking only their neighbours.
agents: {count: 24}
curriculum: {slots: 16}
protocol: {discovery: neighbours}
network:
  topology: {kind: sparse, degree: 3}
  latency: 10 ms
  bandwidth: 100 Mbit/s
evaluation: {watch: [collective, each]}

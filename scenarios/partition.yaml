# 12 agents, cut into two halves for ten minutes.
curriculum: {slots: 24}
faults:
  - {at: 1 min, partition: [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10, 11]], for: 10 min}
evaluation: {watch: [collective, each]}

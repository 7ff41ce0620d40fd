# MOSAIC's experiment: 28 agents with one task each, which share masks without task ids.
tasks:
  depth: [2, 3, 4, 5, 6, 7, 8]
  image_seeds: [1, 2, 3, 4]
  paths:
    1: [0, 1, 0, 1, 1, 0, 1, 0]
    2: [1, 1, 0, 1, 0, 1, 0, 1]
    3: [0, 0, 1, 0, 0, 1, 1, 0]
    4: [1, 1, 0, 1, 1, 1, 0, 0]
agents: {count: 28}
curriculum: {order: by_agent, slots: 1, steps_per_slot: 102400}
learner: {rollout: 512, envs: 1, minibatches: 16, learning_rate: 2.5e-4}
protocol: {kind: mosaic}
evaluation: {every: 50 s}

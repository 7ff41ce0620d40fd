# A new mask drawn at random, against the paper's Eq. 1, which also weighs the masks that an agent holds.
description: CT-graph. Each agent meets each of the 16 tasks once.
scenario:
  curriculum: {slots: 16, order: shuffled}
seeds: [1, 2, 3, 4, 5]
vary:
  agents.count: [1, 4]
arms:
  random: {}
  linear combination: {learner.new_mask: linear_combination}
baseline: random
metrics: {show: [final_icr]}

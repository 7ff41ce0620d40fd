# A new mask drawn at random, against two that also weigh the masks that an agent holds.
parts:
  related:
    description: One agent on CT-graphs of depths 2 to 5, where each task is the start of the next.
    scenario:
      tasks: {depth: [2, 3, 4, 5], image_seeds: [1, 2], paths: {1: [0, 1, 0, 1, 1], 2: [1, 1, 0, 1, 0]}}
      agents: {count: 1}
      curriculum: {slots: 8, order: sequential, steps_per_slot: 256000}
      evaluation: {every: 100 s}
    seeds: [1, 2, 3, 4, 5]
    arms: &arms
      random: {}
      linear combination: {learner.new_mask: linear_combination}
      balanced: {learner.new_mask: balanced}
    baseline: random
    metrics: &metrics {show: [final_icr]}

  unrelated:
    description: The paper's 16 tasks. Each agent meets each once, for ten iterations.
    scenario:
      curriculum: {slots: 16, order: shuffled}
    seeds: [1, 2, 3, 4, 5]
    vary:
      agents.count: [1, 4]
    arms: *arms
    baseline: random
    metrics: *metrics

# A new mask drawn at random, against two that also weigh the masks that an agent holds.
parts:
  related:
    description: One agent on the first two leaves of CT-graphs of depths 2 to 5, which all share their images.
    scenario:
      tasks: {depth: [2, 3, 4, 5], image_seeds: [1]}
      agents: {count: 1}
      curriculum: {slots: 8, per_agent: {0: [0, 1, 4, 5, 12, 13, 28, 29]}, steps_per_slot: 256000}
      evaluation: {every: 100 s}
    seeds: [6, 7, 8, 9, 10]
    arms: &arms
      random: {}
      linear combination: {learner.new_mask: linear_combination}
      balanced: {learner.new_mask: balanced}
    baseline: random
    metrics: &metrics {show: [final_icr]}

  two_families:
    description: Four tasks of depths 2 to 5, each the start of the next, and then four such with other images.
    scenario:
      tasks: {depth: [2, 3, 4, 5], image_seeds: [1, 2], paths: {1: [0, 1, 0, 1, 1], 2: [1, 1, 0, 1, 0]}}
      agents: {count: 1}
      curriculum: {slots: 8, order: sequential, steps_per_slot: 256000}
      evaluation: {every: 100 s}
    seeds: [1, 2, 3, 4, 5]
    arms: *arms
    baseline: random
    metrics: *metrics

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

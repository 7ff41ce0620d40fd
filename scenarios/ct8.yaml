# CT8 of the mask papers: one agent learns the 8 leaves of a CT-graph of depth 3, in turn.
# It has the papers' size, and costs about 10 s of one core.
tasks: {depth: 3, image_seeds: [1]}
agents: {count: 1}
curriculum:
  slots: 8
  steps_per_slot: 102400
  per_agent: {0: sequential}  # any further agents meet the tasks in random order
learner: {rollout: 128, entropy: 0.1}

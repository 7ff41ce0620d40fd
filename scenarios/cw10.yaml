# Continual World: one agent learns ten Meta-World tasks in turn.
# It needs the extra `metaworld`, and costs about 4 minutes of one core.
# For the papers' size, set curriculum.steps_per_slot=10240000.
tasks: {suite: metaworld, envs: CW10, goal_seed: 1}  # the mask papers fix the goals
agents: {count: 1}
curriculum:
  slots: 10
  steps_per_slot: 20480
  per_agent: {0: sequential}  # any further agents meet the tasks in random order
learner: {hidden: [128, 128], learning_rate: 5.0e-4, gae_lambda: 0.97}  # as in the mask papers
evaluation: {every: 100 s, episodes: 2}

# MinAtar: three agents learn three games from pictures, each starting on another.
# It needs the extra `minatar`, and costs about 70 seconds of one core.
# For the papers' size, set curriculum.steps_per_slot=5120000.
tasks: {suite: minatar, envs: [breakout, asterix, space_invaders]}
agents: {count: 3}
curriculum:
  slots: 3
  steps_per_slot: 40960
  per_agent: {0: [0, 1, 2], 1: [1, 2, 0], 2: [2, 0, 1]}
evaluation: {every: 50 s}

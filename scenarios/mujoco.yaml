# MuJoCo: three agents learn three ways of running, each starting on another.
# It needs the extra `mujoco`, and costs about 90 seconds of one core.
# For the papers' size, set curriculum.steps_per_slot=1024000.
tasks: {suite: gymnasium, envs: [Hopper-v5, HalfCheetah-v5, Walker2d-v5]}
agents: {count: 3}
curriculum:
  slots: 3
  steps_per_slot: 40960
  per_agent: {0: [0, 1, 2], 1: [1, 2, 0], 2: [2, 0, 1]}
evaluation: {every: 50 s}

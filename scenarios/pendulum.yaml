# Continuous actions: four agents swing a pendulum up under four gravities, each starting on another.
tasks:
  suite: gymnasium
  envs:
    - {id: Pendulum-v1, kwargs: {g: 4}}
    - {id: Pendulum-v1, kwargs: {g: 6}}
    - {id: Pendulum-v1, kwargs: {g: 8}}
    - {id: Pendulum-v1, kwargs: {g: 10}}
agents: {count: 4}
learner: {discount: 0.9, gae_lambda: 0.95, entropy: 0}
curriculum:
  slots: 4
  steps_per_slot: 5120
  per_agent: {0: [0, 1, 2, 3], 1: [1, 2, 3, 0], 2: [2, 3, 0, 1], 3: [3, 0, 1, 2]}

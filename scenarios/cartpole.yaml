# Gymnasium tasks without a table: four agents on three variants of CartPole.
tasks:
  suite: gymnasium
  envs:
    - {id: CartPole-v1, kwargs: {max_episode_steps: 200}}  # 1 for every step that the pole stays up
    - {id: CartPole-v1, kwargs: {max_episode_steps: 100}}
    - {id: CartPole-v1, kwargs: {max_episode_steps: 200, sutton_barto_reward: true}}  # -1 when it falls
agents: {count: 4}
curriculum:
  slots: 6
  per_agent: {0: sequential}

# Resolved by l2d2c-sim. Running this file repeats the run.
seed: 1
until: null
tasks:
  suite: gymnasium
  envs:
    - {id: CartPole-v1, kwargs: {}}
    - {id: CartPole-v1, kwargs: {sutton_barto_reward: true}}
curriculum:
  order: random
  slots: 2
  steps_per_slot: 2560
  per_agent:
    '0': [0, 1]
    '1': [1, 0]
agents:
  count: 2
  iteration_time: 5 s
  jitter: 0.05
  per_agent: {}
learner:
  kind: mask_ppo
  rollout: 320
  envs: 4
  hidden: [8]
  epochs: 1
  minibatches: 64
  learning_rate: 0.01
  entropy: 0.01
  clip: 0.1
  value_weight: 0.5
  gradient_clip: 5.0
  discount: 0.99
  gae_lambda: 0.99
  backbone_seed: 9157
  new_mask: random
  engine: auto
  batch: null
protocol:
  discovery: broadcast
  hubs: null
  fanout: 3
  queries_per_slot: 1
  margin: 0.1
  reply_window: 200 ms
  transfer_timeout: 1 min
  mask_encoding: scores
  bootstrap: null
  probe_interval: 30 s
  connect_timeout: 3 s
  report_interval: 5 min
network:
  topology:
    kind: mesh
  placement: auto
  latency: 1 ms
  bandwidth: 1 Gbit/s
  uplink: null
  downlink: null
  per_node: {}
  overhead: 0 B
  loss: 0.0
  query_drop: 0.0
faults: []
churn: null
evaluation:
  every: 10 s
  episodes: 2
  watch: [collective, '0']
record:
  messages: auto
expect: {}

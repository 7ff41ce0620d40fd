# Resolved by l2d2c-sim. Running this file repeats the run.
seed: 1
until: null
tasks:
  suite: gymnasium
  envs:
    - {id: CartPole-v1, kwargs: {}, floor: 21.09375, scaling: {inputs: [{centre: -0.002, spread: 0.48, count: 1}, {centre: -0.063, spread: 0.635, count: 1}, {centre: 0.0062, spread: 0.0932, count: 1}, {centre: 0.09, spread: 0.806, count: 1}], reward: 6.92, mean_reward: 1.0, termination: 0.0474}, measured: {floor: 2907edf9, inputs: cb4fc50e, reward: a43b52aa, mean_reward: 1d874cdc, termination: 852aebae}}
    - {id: CartPole-v1, kwargs: {sutton_barto_reward: true}, floor: -1.0, scaling: {inputs: [{centre: -0.002, spread: 0.48, count: 1}, {centre: -0.063, spread: 0.635, count: 1}, {centre: 0.0062, spread: 0.0932, count: 1}, {centre: 0.09, spread: 0.806, count: 1}], reward: 1.0, mean_reward: -0.0474, termination: 0.0474}, measured: {floor: 8a20f96f, inputs: cb4fc50e, reward: 1d874cdc, mean_reward: e814bfe4, termination: 852aebae}}
  scale: true
curriculum:
  order: random
  slots: 2
  steps_per_slot: 1024
  tasks_per_agent: null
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
  rollout: 128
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
  new_mask: linear_combination
  engine: auto
  device: cpu
  batch: null
protocol:
  kind: l2d2c
  discovery: broadcast
  hubs: null
  fanout: 3
  queries_per_slot: 1
  margin: 0.1
  reply_window: 200 ms
  transfer_timeout: 1 min
  mask_encoding: scores
  bootstrap: null
  probe_interval: null
  connect_timeout: 3 s
  report_interval: 5 min
  verify: null
adversaries: null
network:
  topology:
    kind: mesh
  placement: auto
  latency: 1 ms
  bandwidth: 1 Gbit/s
  forwarding: true
  contacts: null
  uplink: null
  downlink: null
  per_node: {}
  overhead: 0 B
  loss: 0.0
  query_drop: 0.0
  transport: tcp
  packet_loss: 0.0
faults: []
churn: null
evaluation:
  every: 10 s
  episodes: 2
  watch: [collective, '0']
record:
  messages: auto
  checkpoint: 1 min
expect: {}

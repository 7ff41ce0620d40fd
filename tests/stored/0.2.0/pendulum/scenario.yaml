# Resolved by l2d2c-sim. Running this file repeats the run.
seed: 1
until: null
tasks:
  suite: gymnasium
  envs:
    - {id: Pendulum-v1, kwargs: {g: 4}, floor: -1149.27353087, scaling: {inputs: [{centre: -0.437, spread: 0.61, count: 1}, {centre: 0.006, spread: 0.661, count: 1}, {centre: 0.37, spread: 2.35, count: 1}], reward: 59.5, mean_reward: -5.746, termination: 0.0}, measured: {floor: d943a903, inputs: 2a231524, reward: 1d0c20b0, mean_reward: 4a6b1d6a, termination: af1440e8}}
    - {id: Pendulum-v1, kwargs: {}, floor: -1261.47129361, scaling: {inputs: [{centre: -0.437, spread: 0.598, count: 1}, {centre: 0.005, spread: 0.672, count: 1}, {centre: 0.3, spread: 3.41, count: 1}], reward: 63.4, mean_reward: -6.307, termination: 0.0}, measured: {floor: 4fcbe1c5, inputs: 56548eb0, reward: '29908877', mean_reward: 63c8b9f2, termination: af1440e8}}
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
  hidden: [8, 8]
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

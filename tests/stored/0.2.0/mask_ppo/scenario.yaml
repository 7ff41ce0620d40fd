# Resolved by l2d2c-sim. Running this file repeats the run.
seed: 1
until: null
tasks:
  suite: ctgraph
  depth: 2
  branching: 2
  wait_probability: 0.0
  image_seeds: null
  count: 2
  images: null
  paths: null
curriculum:
  order: random
  slots: 2
  steps_per_slot: 2560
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
  rollout: 320
  envs: 4
  hidden: [4]
  epochs: 1
  minibatches: 64
  learning_rate: 0.00015
  entropy: 0.00015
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
  episodes: 25
  watch: [collective, '0']
record:
  messages: auto
  checkpoint: 1 min
expect: {}

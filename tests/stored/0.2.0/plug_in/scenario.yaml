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
  order: [0]
  slots: 6
  steps_per_slot: 1280
  tasks_per_agent: null
  per_agent: {}
agents:
  count: 3
  iteration_time: 100 ms
  jitter: 0.05
  per_agent: {}
learner:
  kind: scripted
  rollout: 320
  envs: 4
  hidden: [4]
  script:
    '0':
      '0': [0.9]
protocol:
  kind: l2d2c
  discovery: input-code-0-everyone.py:Everyone
  hubs: null
  fanout: 3
  queries_per_slot: 1
  margin: 0.1
  reply_window: 50 ms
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
    kind: file
    file: input-topology.csv
    graph: null
    format: null
    header: null
    missing: null
    latency_unit: null
    bandwidth_unit: null
    round_trip: false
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
faults:
  - {at: 200 ms, crash: [1], for: 100 ms}
churn: null
evaluation:
  every: 200 ms
  episodes: 25
  watch: [collective, '0']
record:
  messages: auto
  checkpoint: 1 min
expect:
  adoptions:
    min: 1.0

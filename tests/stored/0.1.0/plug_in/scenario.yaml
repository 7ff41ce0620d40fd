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
curriculum:
  order: [0]
  slots: 6
  steps_per_slot: 1280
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
  discovery: input-code-0-everyone.py:Everyone
  hubs: null
  fanout: 3
  queries_per_slot: 1
  margin: 0.1
  reply_window: 50 ms
  transfer_timeout: 1 min
  mask_encoding: scores
  bootstrap: null
  probe_interval: 30 s
  connect_timeout: 3 s
  report_interval: 5 min
network:
  topology:
    kind: file
    file: input-topology.csv
    format: null
    latency_unit: null
    bandwidth_unit: null
    round_trip: false
  placement: auto
  latency: 1 ms
  bandwidth: 1 Gbit/s
  uplink: null
  downlink: null
  per_node: {}
  overhead: 0 B
  loss: 0.0
  query_drop: 0.0
faults:
  - {at: 250 ms, crash: [1], for: 100 ms}
churn:
  up: 10 min
  down: 1 s
  trace: null
  time_unit: null
  speed: null
  names: null
  amnesia: false
evaluation:
  every: 200 ms
  episodes: 25
  watch: [collective, '0']
record:
  messages: auto
expect:
  final_icr:
    min: 0.9
    max: 0.9

# For `l2d2c-sim explore`: contacts about as long as a transfer, memories that are full, and batteries that run out.
tasks: {count: 3}
curriculum: {order: random, slots: 3, steps_per_slot: 2}
agents:
  count: 4
  iteration_time: 10 s
  jitter: 30%
  memory: 2
  battery: 12 J
  energy: {iteration: 1 J, send: 2 J/MB, receive: 1 J/MB, idle: 0.02 W}
learner:
  kind: scripted
  rollout: 1
  envs: 1
  script:
    0: {0: [0.3, 0.9], 1: [0.1], 2: [0.2]}
    1: {0: [0.2], 1: [0.4, 0.8], 2: [0.5, 0.1]}
    2: {0: [0.1, 0.6, 0.05], 1: [0.2, 0.32], 2: [0.9]}
    3: {0: [0.4], 1: [0.05], 2: [0.3, 0.7]}
protocol: {kind: relay, transfer_timeout: 4 s, connect_timeout: 1 s}
network:
  radio: {range: 100 m, area: 250 m, speed: [5 m/s, 20 m/s]}
  forwarding: false
  latency: 20 ms
  bandwidth: 2 Mbit/s
evaluation: {every: 10 min, watch: [collective]}

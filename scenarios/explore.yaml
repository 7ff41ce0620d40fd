# A small scripted collective for `l2d2c-sim explore`: better masks keep appearing, and timeouts are short.
tasks: {count: 2}
curriculum: {order: random, slots: 8, steps_per_slot: 5}
agents: {count: 5, iteration_time: 10 s, jitter: 30%}
learner:
  kind: scripted
  rollout: 1
  envs: 1
  script:  # steps up at different times, a near tie, and a relapse
    0: {1: [0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.7]}
    1: {0: [0.2], 1: [0.1, 0.1, 0.3]}
    2: {0: [0.1, 0.6, 0.6, 0.6, 0.05], 1: [0.2, 0.32]}
    3: {0: [0.1, 0.1, 0.1, 0.4], 1: [0.05]}
    4: {0: [0.15, 0.15, 0.15, 0.15, 0.15, 0.15, 0.15, 0.15, 0.15, 0.15, 0.9], 1: [0.5, 0.02]}
protocol:
  queries_per_slot: 5
  transfer_timeout: 4 s
  connect_timeout: 1 s
  probe_interval: 3 s
network: {latency: 20 ms, bandwidth: 5 Mbit/s}
evaluation: {every: 10 min, watch: [collective]}

# Three scripted agents on a plain clock: all start at 0 s, an iteration takes 10 s, and a link 10 ms.
# Each asks before every iteration, and a mask takes about 1 s. Agents that the script omits score 0.
tasks: {count: 2}
curriculum: {order: [0], slots: 1, steps_per_slot: 6}
agents:
  count: 3
  iteration_time: 10 s
  jitter: 0
  per_agent: {0: {start: 0 s}, 1: {start: 0 s}, 2: {start: 0 s}}
learner: {kind: scripted, rollout: 1, envs: 1}
protocol: {queries_per_slot: 6, transfer_timeout: 15 s}
network: {transport: ideal, latency: 10 ms, bandwidth: 438.4 kB/s}

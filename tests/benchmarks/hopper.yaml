# Eight agents learn Hopper with the defaults, for run_speed.py.
tasks: {suite: gymnasium, envs: [Hopper-v5]}
agents: {count: 8}
curriculum: {slots: 1, steps_per_slot: 61440}

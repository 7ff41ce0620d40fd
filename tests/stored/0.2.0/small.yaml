tasks: {count: 2}
agents: {count: 2, iteration_time: 100 ms}
curriculum: {order: [0], slots: 6, steps_per_slot: 1280}
learner: {kind: scripted, hidden: [4], script: {0: {0: [0.9]}}}
protocol: {queries_per_slot: 1, reply_window: 50 ms}

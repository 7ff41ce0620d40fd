tasks: {count: 2}
agents: {count: 2}
curriculum: {slots: 2, steps_per_slot: 2560}
learner: {hidden: [4]}

# 12 agents that crash at random, and come back without their masks.
curriculum: {slots: 24}
churn: {up: 10 min, down: 2 min, amnesia: true}
evaluation: {watch: [collective, each]}

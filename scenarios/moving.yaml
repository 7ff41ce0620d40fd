# 12 agents that move. Two of them are in range for 20 s, then apart for 200 s, and nobody forwards.
curriculum: {slots: 24}
network:
  contacts: {up: 20 s, down: 200 s}
  forwarding: false
evaluation: {watch: [collective, each]}

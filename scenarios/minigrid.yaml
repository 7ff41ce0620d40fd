# The paper's MiniGrid experiment: 2 agents, three SimpleCrossing layouts, 12 slots of 200 iterations.
tasks: {suite: minigrid}
agents: {count: 2}
curriculum:
  per_agent: {0: sequential}

# The paper's connection-drop experiment with no drops: 12 agents, 16 CT-graph tasks, 64 slots.
tasks: {suite: ctgraph, depth: 2, branching: 2}
agents: {count: 12}
curriculum:
  slots: 64
  per_agent: {0: sequential}  # the agent that the paper's figures watch
network: {topology: mesh}

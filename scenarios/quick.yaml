# Four real learners on four tasks, done in seconds.
tasks: {count: 4}
agents: {count: 4}
curriculum:
  slots: 6
  per_agent: {0: sequential}

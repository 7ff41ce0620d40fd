# An agent that has finished stays online and serves.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
agents: {per_agent: {0: {start: 100 s}}}
expect:
  events:
    - {finish: {agent: 1}, before: 60 s}
    - {adopt: {agent: 0, from: 1}, after: 110 s, before: 110 s, count: 1}

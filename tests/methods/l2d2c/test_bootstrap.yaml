# Founders that know only agent 2 join through it, and then ask each other.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
protocol: {bootstrap: [2]}
expect:
  events:
    - {message: {kind: JOIN, to: 2}, count: 2}
    - {message: {kind: IDQ, from: 0, to: 1}, before: 1 s, count: 0}
    - {adopt: {agent: 0, from: 1}, before: 20 s}

# If the window closed empty, the first late reply is used at once.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
network: {latency: 150 ms}
expect:
  queries.late_replies: 2
  events:
    - {message: {kind: MR, from: 0, to: 1}, after: 10.3 s, before: 10.31 s, count: 1}
    - {adopt: {agent: 0, from: 1}, before: 20 s}

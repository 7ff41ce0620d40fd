# An open request holds back further requests, but no query, until it expires.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
faults: [{drop: {kind: MR, from: 0}}]
expect:
  events:
    - {message: {kind: IDQ, from: 0}, after: 20 s, before: 20 s, count: 2}
    - {message: {kind: MR, from: 0}, after: 11 s, before: 30 s, count: 0}
    - {expired: {agent: 0, from: 1}, after: 25.2 s, before: 25.2 s, count: 1}
    - {adopt: {agent: 0, from: 1}, after: 40 s, before: 40 s, count: 1}

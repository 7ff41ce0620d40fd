# A provider that has lost its mask since its reply says so, and the request is over.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
faults: [{at: 10.1 s, crash: [1], for: 50 ms, amnesia: true}]
expect:
  events:
    - {message: {kind: NOMASK, from: 1, to: 0}, before: 11 s, count: 1}
    - {expired: {}, count: 0}
    - {message: {kind: MR, from: 0}, after: 30.2 s, before: 30.2 s, count: 1}

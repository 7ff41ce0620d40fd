# The five events of Fig. 1 in Nath et al. (CoLLAs 2023), in order: query, reply, request, transfer, adoption.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
expect:
  events:
    - {message: {kind: IDQ, from: 0, task: 0}, after: 10 s, before: 10 s, count: 2}
    - {message: {kind: QR, from: 1, to: 0}, after: 10.01 s, before: 10.02 s, count: 1}
    - {message: {kind: MR, from: 0, to: 1}, after: 10.2 s, before: 10.2 s, count: 1}
    - {message: {kind: MTR, from: 1, to: 0}, after: 10.21 s, before: 10.22 s, count: 1}
    - {adopt: {agent: 0, task: 0, from: 1, performance: 0.9}, after: 20 s, before: 20 s, count: 1}
  adoptions: 2

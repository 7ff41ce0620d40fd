# The hub names the provider, and the request goes straight there.
extends: trio.yaml
learner: {script: {1: {0: [0.9]}}}
protocol: {discovery: hub, hubs: [2]}
expect:
  events:
    - {message: {kind: IDQ, to: 2}, count: 12}
    - {message: {kind: IDQ, to: 1}, count: 0}
    - {message: {kind: QR, from: 2, to: 0}, count: 1}
    - {adopt: {agent: 0, from: 1}, count: 1}

# A hub's crash against an ordinary agent's, and churn, with one hub a leaf, two, or a mesh.
description: >-
  16 agents on 20 tasks. Agents 0 to 3 are the hubs, where there are any. A crash lasts from minute 2 to
  minute 6, which is the window. Return per agent-time counts an agent that is down as 0.
scenario:
  until: 8 min
  agents: {count: 16}
  tasks: {count: 20}
  curriculum: {slots: 10}
  network: {latency: 10 ms, bandwidth: 100 Mbit/s}
  evaluation: {watch: [collective, each]}
seeds: [1, 2, 3, 4, 5]
vary:
  layout:
    one hub a leaf: {network.topology: {kind: hubs, hubs: 4}, protocol.discovery: hub}
    two hubs a leaf: {network.topology: {kind: hubs, hubs: 4, hubs_per_leaf: 2}, protocol.discovery: hub}
    mesh with broadcast: {}
arms:
  no fault: {}
  agent crash: {faults: [{at: 2 min, crash: [15], for: 4 min}]}
  hub crash: {faults: [{at: 2 min, crash: [0], for: 4 min}]}
  churn: {churn: {up: 5 min, down: 1 min}}
  no sharing: {network.query_drop: 1}
exclude:
  - {layout: mesh with broadcast, arm: hub crash}
  - {layout: [one hub a leaf, two hubs a leaf], arm: no sharing}
baseline: no fault
metrics:
  window: [2 min, 6 min]
  show: [window.return_per_agent_time, window.icr.collective]

# Topology crossed with discovery: real learners at 12 and 48 agents, the surrogate up to 1,024.
description: >-
  An arm is named for its topology, and then for its discovery. All send masks as float32 scores, over links
  of 10 ms and 100 Mbit/s. There are four tasks for every three agents.
parts:
  real:
    description: Real learners, on a network that is no bottleneck.
    scenario:
      curriculum: {slots: 16}
      network: &links {latency: 10 ms, bandwidth: 100 Mbit/s}
      evaluation: &watch {watch: [collective, each]}
      record: &counts {messages: counts}
    seeds: [1, 2, 3]
    vary:
      size:
        12 agents: {agents.count: 12, tasks.count: 16}
        48 agents: {agents.count: 48, tasks.count: 64}
    arms: &arms
      mesh + broadcast: {}
      mesh + hub: {protocol.discovery: hub}
      hubs + broadcast: {network.topology: hubs}
      hubs + hub: {network.topology: hubs, protocol.discovery: hub}
      mesh + gossip: {protocol.discovery: gossip}
      no sharing: {protocol.discovery: gossip, network.query_drop: 1}  # gossip has the fewest to cancel
    baseline: mesh + broadcast
    metrics: &metrics {show: [control_messages, busiest_node_bytes, query_to_mask_s.p95]}

  large:
    description: Broadcast at 1,024 agents is in the part `load`, so these are compared with no sharing.
    scenario: &surrogate
      learner: {kind: surrogate}
      curriculum: {slots: 16}
      network: *links
      evaluation: *watch
      record: *counts
    seeds: [1, 2, 3]
    vary:
      size:
        192 agents: {agents.count: 192, tasks.count: 256}
        1024 agents: {agents.count: 1024, tasks.count: 1364}
    arms: *arms
    exclude: [{size: 1024 agents, arm: [mesh + broadcast, hubs + broadcast]}]
    baseline: no sharing
    metrics: *metrics

  narrow:
    description: 192 agents whose iterations take 0.5 s, each with a limited uplink, the hubs too.
    scenario: *surrogate
    seeds: [1, 2, 3]
    vary:
      pace: {0.5 s: {agents.count: 192, tasks.count: 256, agents.iteration_time: 500 ms}}
      uplink:
        100 Mbit/s: {network.uplink: 100 Mbit/s}
        10 Mbit/s: {network.uplink: 10 Mbit/s}
        1 Mbit/s: {network.uplink: 1 Mbit/s}
    arms: *arms
    exclude: [{arm: hubs + broadcast}, {uplink: 100 Mbit/s, arm: mesh + broadcast}]
    baseline: no sharing
    metrics:
      window: [0 s, 85 s]  # all the training; a run lasts until its backlog of masks has landed
      show: [control_messages, busiest_node_bytes, query_to_mask_s.p95]

  load:
    description: One slot of 1,024 agents on one seed. It shows the load, and is too short to compare returns.
    scenario:
      learner: {kind: surrogate}
      agents: {count: 1024}
      tasks: {count: 1364}
      curriculum: {slots: 1}
      network: *links
      evaluation: *watch
      record: *counts
    seeds: [1]
    arms: *arms
    exclude: [{arm: hubs + broadcast}]
    baseline: mesh + broadcast
    metrics: *metrics

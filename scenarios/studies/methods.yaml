# L2D2-C, MOSAIC, FedAvg and gossip averaging on the same tasks and steps: return against bytes.
parts:
  rounds:
    description: The round length of each baseline, on seeds of its own. The other part uses the best.
    scenario: &scenario
      tasks: {count: 8}
      agents: {count: 8}
      curriculum: {slots: 6, steps_per_slot: 25600}
      evaluation: {every: 50 s}
    seeds: [101, 102]
    vary:
      protocol.kind: [fedavg, gossip_averaging]
      protocol.round: [1, 2, 5, 10]
    baseline: {protocol.round: 10}

  methods:
    description: >-
      Eight agents meet eight tasks at random, for 20 iterations each. L2D2-C and MOSAIC ask five times a slot.
      The wide-area links have 40 ms, 20 Mbit/s and 1% packet loss.
    scenario: *scenario
    seeds: [1, 2, 3, 4, 5]
    vary:
      links:
        local: {}
        wide area: {network: {latency: 40 ms, bandwidth: 20 Mbit/s, packet_loss: 1%}}
    arms:
      L2D2-C: {protocol: {reply_window: 2 s}}
      MOSAIC: {protocol: {kind: mosaic, round: 4, reply_window: 2 s}}
      MOSAIC, verified: {protocol: {kind: mosaic, round: 4, reply_window: 2 s, verify: {episodes: 5}}}
      FedAvg: {protocol: {kind: fedavg, round: 1}}
      gossip averaging: {protocol: {kind: gossip_averaging, round: 1}}
      no sharing: {protocol: {queries_per_slot: 0}}
    baseline: no sharing
    metrics: {show: [bytes_total, sim_time_s]}

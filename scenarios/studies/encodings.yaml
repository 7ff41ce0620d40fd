# Masks as scores, half or bits, over a fast link and two slow ones.
parts:
  links:
    description: 12 agents on a mesh, 16 tasks, 20 slots. The fast link shows what an encoding itself costs.
    scenario:
      curriculum: {slots: 20}
      network: {latency: 10 ms}
      evaluation: {watch: [collective, each]}
    seeds: [1, 2, 3, 4, 5]
    vary:
      link:
        1 Gbit/s: {network.bandwidth: 1 Gbit/s}
        1 Mbit/s: {network.bandwidth: 1 Mbit/s}
        100 kbit/s: {network.bandwidth: 100 kbit/s}
    arms:
      scores: {protocol.mask_encoding: scores}
      half: {protocol.mask_encoding: half}
      bits: {protocol.mask_encoding: bits}
      no sharing: {network.query_drop: 1}
    exclude: [{link: [1 Mbit/s, 100 kbit/s], arm: no sharing}]
    baseline: scores
    metrics: &metrics {show: [bytes_masks, query_to_mask_s.median]}

  48 agents:
    description: 64 tasks and 16 slots, on links that are no bottleneck.
    scenario:
      agents: {count: 48}
      tasks: {count: 64}
      curriculum: {slots: 16}
      network: {latency: 10 ms, bandwidth: 100 Mbit/s}
      evaluation: {watch: [collective, each]}
      record: {messages: counts}
    seeds: [1, 2, 3]
    arms:
      scores: {}
      bits: {protocol.mask_encoding: bits}
    baseline: scores
    metrics: *metrics

# MOSAIC's experiment with its authors' ablations, and what it costs on a network.
description: >-
  The ICR of the collective is the sum of the 28 agents' returns, since each has a task of its own.
parts:
  authors:
    description: MOSAIC against no communication, and without each of its two rules.
    scenario: mosaic
    seeds: [1, 2, 3, 4, 5]
    arms:
      MOSAIC: {}
      no communication: {network.query_drop: 1, protocol.embedding: mean}  # the embedding is never sent
      no similarity rule: {protocol.similarity: -1}
      no return rule: {protocol.only_better: false}
    baseline: MOSAIC
    metrics: &metrics {watch: [collective], show: [final_icr, bytes_control, bytes_masks]}

  network:
    description: Fewer bytes, and a worse network.
    scenario: mosaic
    seeds: [1, 2, 3, 4, 5]
    arms:
      MOSAIC: {}
      mean embedding: {protocol.embedding: mean}
      bits: {protocol.mask_encoding: bits}
      75% drops: {network.query_drop: 75%}
      churn: {churn: {up: 10 min, down: 2 min}}
    baseline: MOSAIC
    metrics: *metrics

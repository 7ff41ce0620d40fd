# Whether sharing helps beyond toy tasks, and what int8 masks cost. It needs the extras `mujoco` and `minatar`.
parts:
  MuJoCo:
    description: Four agents meet each of four tasks once, for 20,480 steps, and each starts on another.
    scenario:
      extends: mujoco
      tasks: {envs: [Hopper-v5, HalfCheetah-v5, Walker2d-v5, InvertedPendulum-v5]}
      agents: {count: 4}
      curriculum:
        slots: 4
        steps_per_slot: 20480
        per_agent: {0: [0, 1, 2, 3], 1: [1, 2, 3, 0], 2: [2, 3, 0, 1], 3: [3, 0, 1, 2]}
      evaluation: {every: 1 h, watch: [collective]}
    seeds: [1, 2, 3]
    arms: &arms
      no sharing: {network.query_drop: 1}
      sharing: {}
      95% dropped: {network.query_drop: 95%}
      int8: {protocol.mask_encoding: int8}
    baseline: no sharing
    metrics: &metrics {watch: [collective], show: [final_icr, adoptions, bytes_masks]}

  MinAtar:
    description: Three agents meet each of three games once, for 15,360 steps, and each starts on another.
    scenario:
      extends: minatar
      curriculum: {steps_per_slot: 15360}
      evaluation: {every: 1 h, episodes: 25, watch: [collective]}
    seeds: [1, 2, 3]
    arms: *arms
    baseline: no sharing
    metrics: *metrics

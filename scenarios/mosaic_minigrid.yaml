# MOSAIC on MiniGrid: 14 agents with one 11×11 crossing each, as its authors' configuration has it.
# It has the papers' size, and costs about 2 minutes of one core.
# Few of these grids are learnt. The authors' published returns are those of `mosaic_9x9`.
tasks:
  suite: minigrid
  actions: 7
  envs:
    - {id: MiniGrid-SimpleCrossingS11N5-v0, layout_seed: 840}
    - {id: MiniGrid-LavaCrossingS11N5-v0, layout_seed: 840}
    - {id: MiniGrid-SimpleCrossingS11N5-v0, layout_seed: 841}
    - {id: MiniGrid-LavaCrossingS11N5-v0, layout_seed: 841}
    - {id: MiniGrid-SimpleCrossingS11N5-v0, layout_seed: 842}
    - {id: MiniGrid-LavaCrossingS11N5-v0, layout_seed: 842}
    - {id: MiniGrid-SimpleCrossingS11N5-v0, layout_seed: 843}
    - {id: MiniGrid-LavaCrossingS11N5-v0, layout_seed: 843}
    - {id: MiniGrid-SimpleCrossingS11N5-v0, layout_seed: 844}
    - {id: MiniGrid-LavaCrossingS11N5-v0, layout_seed: 844}
    - {id: MiniGrid-SimpleCrossingS11N5-v0, layout_seed: 845}
    - {id: MiniGrid-LavaCrossingS11N5-v0, layout_seed: 845}
    - {id: MiniGrid-SimpleCrossingS11N5-v0, layout_seed: 846}
    - {id: MiniGrid-LavaCrossingS11N5-v0, layout_seed: 846}
agents: {count: 14}
curriculum: {order: by_agent, slots: 1, steps_per_slot: 1024000}
learner: {rollout: 2048, envs: 1, learning_rate: 2.5e-4, entropy: 0.01}
protocol: {kind: mosaic, round: 25}
evaluation: {every: 10 min}

# MG10 of the mask papers: one agent learns five MiniGrid crossings in two layouts each, in turn.
# It has the papers' size, and costs about 40 s of one core.
tasks:
  suite: minigrid
  envs:
    - {id: MiniGrid-SimpleCrossingS9N1-v0, layout_seed: 860}
    - {id: MiniGrid-SimpleCrossingS9N2-v0, layout_seed: 860}
    - {id: MiniGrid-SimpleCrossingS9N3-v0, layout_seed: 860}
    - {id: MiniGrid-LavaCrossingS9N1-v0, layout_seed: 860}
    - {id: MiniGrid-LavaCrossingS9N2-v0, layout_seed: 860}
    - {id: MiniGrid-SimpleCrossingS9N1-v0, layout_seed: 861}
    - {id: MiniGrid-SimpleCrossingS9N2-v0, layout_seed: 861}
    - {id: MiniGrid-SimpleCrossingS9N3-v0, layout_seed: 861}
    - {id: MiniGrid-LavaCrossingS9N1-v0, layout_seed: 861}
    - {id: MiniGrid-LavaCrossingS9N2-v0, layout_seed: 861}
agents: {count: 1}
curriculum:
  slots: 10
  steps_per_slot: 256000
  per_agent: {0: sequential}  # any further agents meet the tasks in random order

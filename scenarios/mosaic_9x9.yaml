# MOSAIC on MiniGrid, with the 9×9 crossings that its authors' logs point to.
# It has the papers' size, and costs about 2 minutes of one core.
extends: mosaic_minigrid
tasks:
  envs:
    - {id: MiniGrid-SimpleCrossingS9N1-v0, layout_seed: 840}
    - {id: MiniGrid-LavaCrossingS9N1-v0, layout_seed: 840}
    - {id: MiniGrid-SimpleCrossingS9N2-v0, layout_seed: 841}
    - {id: MiniGrid-LavaCrossingS9N2-v0, layout_seed: 841}
    - {id: MiniGrid-SimpleCrossingS9N3-v0, layout_seed: 842}
    - {id: MiniGrid-LavaCrossingS9N3-v0, layout_seed: 842}
    - {id: MiniGrid-SimpleCrossingS9N1-v0, layout_seed: 843}
    - {id: MiniGrid-LavaCrossingS9N1-v0, layout_seed: 843}
    - {id: MiniGrid-SimpleCrossingS9N2-v0, layout_seed: 844}
    - {id: MiniGrid-LavaCrossingS9N2-v0, layout_seed: 844}
    - {id: MiniGrid-SimpleCrossingS9N3-v0, layout_seed: 845}
    - {id: MiniGrid-LavaCrossingS9N3-v0, layout_seed: 845}
    - {id: MiniGrid-SimpleCrossingS9N1-v0, layout_seed: 846}
    - {id: MiniGrid-LavaCrossingS9N1-v0, layout_seed: 846}

# What unlike agents lose, how much of it distillation wins back, and what a liar can do through it.
parts:
  backbones:
    description: Twelve agents with one backbone, or with four.
    scenario: unlike
    seeds: [1, 2, 3, 4, 5]
    arms:
      alike: {agents.groups: null, protocol.distil: null}
      unlike: {protocol.distil: null}
      distilling: {}
    baseline: unlike
    metrics: &metrics {show: [return_per_agent_time, sim_time_s, bytes_total]}

  difficulty:
    description: Four agents, each with a backbone of its own, on four tasks that are easy or hard to learn.
    scenario: &four
      extends: unlike
      tasks: {count: 4}
      agents: {count: 4}
      curriculum: {slots: 4, order: shuffled}
    seeds: [1, 2, 3, 4, 5]
    vary:
      tasks.depth: [1, 2, 3]
    arms: &arms
      alone: {protocol.distil: null}
      distilling: {}
    baseline: alone
    metrics: *metrics

  in_step:
    description: The same four agents all meet the tasks in one order, so none is ahead.
    scenario: {<<: *four, curriculum: {slots: 4, order: sequential}}
    seeds: [1, 2, 3, 4, 5]
    arms: *arms
    baseline: alone
    metrics: *metrics

  liars:
    description: >-
      Two of eight agents make false claims. Their masks are either verified, or have another backbone and are
      distilled.
    scenario:
      tasks: {count: 4}
      agents: {count: 8}
      curriculum: {slots: 4}
      adversaries: {agents: [6, 7]}
      evaluation: {every: 50 s}
    seeds: [1, 2, 3, 4, 5]
    vary:
      defence:
        verified: {protocol.verify: {}}
        distilled: {protocol.distil: {}, agents.groups.liars: {share: 25%, learner: {backbone_seed: 7}}}
    arms:
      absent: {faults: [{at: 0 s, crash: [6, 7]}]}
      inflate: {adversaries.behaviour: inflate}
      sabotage: {adversaries.behaviour: sabotage}
    baseline: absent
    metrics: *metrics

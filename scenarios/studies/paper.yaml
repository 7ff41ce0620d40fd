# Every experiment of Nath et al. (CoLLAs 2023), on five seeds. Run one alone with --part NAME.
description: The experiments of “Sharing Lifelong Reinforcement Learning Knowledge via Modulating Masks”.
parts:
  fig2_ctgraph:
    description: Fig. 2 and 14, and Fig. 12 A and B. 16 CT-graph tasks, 64 slots, rollout 128.
    scenario: {learner: {rollout: 128}}
    seeds: &seeds [1, 2, 3, 4, 5]
    vary: &collectives {agents.count: [1, 4, 12]}
    baseline: &alone {agents.count: 1}
    metrics:
      watch: &watch [collective, each]
      levels: &levels [20%, 30%, 40%, 50%, 70%, 90%]
      show: [final_icr]
      run_figures: &curricula [curriculum, task-counts]

  fig2_minigrid:
    description: Fig. 2 and 14, and Fig. 12 C and D. Three MiniGrid tasks, 12 slots.
    scenario: {tasks: {suite: minigrid}, evaluation: {every: 25 s}}
    seeds: *seeds
    vary: *collectives
    baseline: *alone
    metrics: {watch: *watch, levels: *levels, best_return: 0.9611, show: [final_icr], run_figures: *curricula}

  fig3:
    description: >-
      Fig. 3. Agent 0 repeats four tasks three times. DD-PPO has two workers, and IMPALA two actors and a
      learner. The control bytes leave out masks, gradients, weights and trajectories.
    scenario:
      tasks: {count: 4}
      agents: {count: 2}
      curriculum: {order: sequential, slots: 12, steps_per_slot: 84480}
      learner: {rollout: 512, envs: 1}
      evaluation: {watch: [0]}
      record: {messages: counts}
    seeds: *seeds
    arms:
      L2D2-C: {curriculum.per_agent.1: [1, 2, 0, 3, 1, 0, 0, 0, 2, 3, 2, 1]}
      PPO: {learner.kind: ppo, agents.count: 1}
      EWC single-head: {learner.kind: ppo_ewc, agents.count: 1}
      EWC multi-head: {learner: {kind: ppo_ewc, heads: multi}, agents.count: 1}
      DD-PPO: {learner.kind: dd_ppo}
      IMPALA: {learner.kind: impala}
    baseline: L2D2-C
    metrics:
      watch: 0
      agent: 0
      show: [bytes_total, lifelong.0.forgetting, lifelong.0.backward_transfer, lifelong.0.forward_transfer]

  drops: drops.yaml  # Fig. 4, 5 and 10, and Table 1

  no_sharing:
    description: What is left of the collective's advantage when nothing is shared, in the drop experiment.
    scenario: drop0
    seeds: *seeds
    arms:
      one agent: {agents.count: 1, curriculum.per_agent: null}
      12 sharing: {}
      12 not sharing: {network.query_drop: 1}
    baseline: one agent
    metrics: {watch: [collective, 0, each], levels: *levels}

  table9:
    description: Table 9 and Fig. 8, with as many agents as tasks. Each run lasts until about 95% is passed.
    scenario: {evaluation: {watch: [collective]}}
    seeds: *seeds
    vary:
      size:  # the slots are the single agent's
        2 tasks: {agents.count: 2, tasks.count: 2, curriculum.slots: 24}
        4 tasks: {agents.count: 4, tasks.count: 4, curriculum.slots: 50}
        8 tasks: {agents.count: 8, tasks.count: 8, curriculum.slots: 100}
        16 tasks: {agents.count: 16, tasks.count: 16, curriculum.slots: 200}
        32 tasks: {agents.count: 32, tasks.count: 32, curriculum.slots: 350}
    arms:
      one agent: {agents.count: 1}
      collective: {curriculum.slots: 16}
    baseline: one agent
    metrics: &table9
      window: [0 slots, 16 slots]  # the runs differ in length, so their means are over what they share
      watch: collective
      levels: [20%, 50%, 70%]
      times: [20%, 50%, 70%]

  table9_four_agents:
    description: Table 9's last rows, with four agents on 16 tasks.
    scenario: {tasks: {count: 16}, evaluation: {watch: [collective]}}
    seeds: *seeds
    arms:
      one agent: {agents.count: 1, curriculum.slots: 200}
      collective: {agents.count: 4, curriculum.slots: 50}
    baseline: one agent
    metrics: *table9

  fig9:
    description: Fig. 9. Four agents in one place, or two in each of two countries, on 16 tasks.
    scenario: {agents: {count: 4}, curriculum: {slots: 32}}
    seeds: *seeds
    arms:
      one place: {}
      two countries: {network.topology: two_countries}
    baseline: one place
    metrics: {watch: *watch, show: [query_to_mask_s.median, query_to_mask_s.p95]}

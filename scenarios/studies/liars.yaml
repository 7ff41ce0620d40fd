# Ten agents of which none, one or three are adversaries, with and without verification.
description: >-
  Every figure of learning is about the honest agents. Under hub discovery agents 0 to 3 are the hubs. Against
  withheld masks, a request expires after 1 s.
parts:
  none:
    description: What verification costs when nobody lies.
    scenario: &scenario
      tasks: {count: 8}
      agents: {count: 10}
      curriculum: {slots: 8}
      evaluation: {every: 50 s}
    seeds: [1, 2, 3, 4, 5]
    vary: &discovery
      protocol.discovery: [broadcast, hub]
    arms:
      trusting: {}
      verified: &verify {protocol.verify.episodes: 5}
    baseline: trusting

  one:
    description: "10% adversaries: one agent, which is no hub."
    scenario: {<<: *scenario, adversaries: {agents: [7]}}
    seeds: [1, 2, 3, 4, 5]
    vary: *discovery
    arms:
      absent: {faults: [{at: 0 s, crash: [7]}]}
      no sharing: {faults: [{at: 0 s, crash: [7]}], protocol.queries_per_slot: 0}
      inflate: &inflate {adversaries.behaviour: inflate}
      inflate, verified: &inflate_verified {<<: [*inflate, *verify]}
      sabotage: &sabotage {adversaries.behaviour: sabotage}
      sabotage, verified: &sabotage_verified {<<: [*sabotage, *verify]}
      withhold: &withhold {adversaries.behaviour: withhold, protocol.transfer_timeout: 1 s}
      withhold, verified: &withhold_verified {<<: [*withhold, *verify]}
    baseline: absent

  three:
    description: 30% adversaries, of which one is a hub.
    scenario: {<<: *scenario, adversaries: {agents: [2, 5, 7]}}
    seeds: [1, 2, 3, 4, 5]
    vary: *discovery
    arms:
      absent: {faults: [{at: 0 s, crash: [2, 5, 7]}]}
      no sharing: {faults: [{at: 0 s, crash: [2, 5, 7]}], protocol.queries_per_slot: 0}
      inflate: *inflate
      inflate, verified: *inflate_verified
      sabotage: *sabotage
      sabotage, verified: *sabotage_verified
      withhold: *withhold
      withhold, verified: *withhold_verified
    baseline: absent

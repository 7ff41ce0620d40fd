# Twelve agents of four backbones, which learn from each other by distillation.
tasks: {suite: ctgraph, depth: 2, branching: 2}
agents:
  count: 12
  groups:  # Agents 0 to 2 keep the paper's 3 × 200 units.
    reseeded: {share: 25%, learner: {backbone_seed: 7}}
    narrow: {share: 25%, learner: {hidden: [100, 100, 100]}}
    shallow: {share: 25%, learner: {hidden: [200, 200]}}
curriculum: {slots: 8, steps_per_slot: 25600}
protocol: {distil: {}}
evaluation: {every: 50 s}

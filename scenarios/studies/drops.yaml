# The paper's connection drops (Fig. 4 and Table 1), and the same rates as real loss of any message.
description: Cancelled queries, as in the paper, and real loss at the same rates. 12 agents, 16 tasks.
parts:
  query_drop:
    description: Fig. 4, 5 and 10, and Table 1. Each single query is cancelled at the given rate.
    scenario: drop0
    seeds: [1, 2, 3, 4, 5]
    arms:
      no drops: {}
      50% dropped: {network.query_drop: 50%}
      75% dropped: {network.query_drop: 75%}
      95% dropped: {network.query_drop: 95%}
      no sharing: {network.query_drop: 1}
    baseline: no drops
    metrics:
      window: [0 slots, 49 slots]  # what the paper's Table 1 covers
      watch: [collective, 0, each]
      levels: [50%, 70%, 90%]
      run_figures: [training, message-timeline]
  loss:  # its cancelled queries are the runs above, which are not done twice
    description: Any message is lost at the given rate, against queries cancelled at that rate.
    scenario: drop0
    seeds: [1, 2, 3, 4, 5]
    vary:
      rate:  # each arm clears one of the two
        50%: {network.query_drop: 50%, network.loss: 50%}
        75%: {network.query_drop: 75%, network.loss: 75%}
        95%: {network.query_drop: 95%, network.loss: 95%}
    arms:
      cancelled: {network.loss: 0}
      lost: {network.query_drop: 0}
    baseline: cancelled
    metrics:
      window: [0 slots, 49 slots]
      watch: [collective, 0, each]
      levels: [50%, 70%, 90%]

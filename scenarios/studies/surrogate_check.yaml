# The bundled surrogate against real learners, on seeds and networks that it was not fitted on.
description: The drop experiment. The fit is from seeds 101 and 102 at 75% drops.
scenario: drop0
seeds: [1, 2, 3, 4, 5]
vary:
  network:
    no drops: {}
    95% dropped: {network.query_drop: 95%}
    ring: {network.topology: ring, protocol.discovery: neighbours}
arms:
  real: {}
  surrogate: {learner.kind: surrogate}
baseline: real
metrics: {watch: [collective, 0, each], show: [messages.MTR.sent]}

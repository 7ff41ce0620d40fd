# Whether sharing helps on continuous actions.
description: Pendulum under four gravities. Four agents meet each once, with and without sharing.
scenario: pendulum
seeds: [1, 2, 3, 4, 5]
arms:
  no sharing: {network.query_drop: 1}
  sharing: {}
baseline: no sharing
metrics: {show: [final_icr]}

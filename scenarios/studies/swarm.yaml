# Carrying masks against asking for them: at what density, for how many joules, and with how little memory?
parts:
  density:
    description: >-
      12 robots, 12 tasks and 8 slots, on ever larger fields, with no limit on memory or battery. Those that
      ask also forward, so a query reaches all robots that are connected at that moment. The training return
      and the ICR of the mean agent respond to the network. The collective's ICR hardly does.
    scenario: &swarm
      extends: swarm
      agents: {memory: null, battery: null, per_agent: null}
      evaluation: {every: 100 s}
      record: {messages: counts}
    seeds: [1, 2, 3, 4, 5]
    vary:
      field:
        200 m: {network.radio.area: [200 m, 200 m]}
        800 m: {network.radio.area: [800 m, 800 m]}
        3.2 km: {network.radio.area: [3200 m, 3200 m]}
    arms:
      asking: &asking {protocol.kind: l2d2c, network.forwarding: true}
      carrying: {}
      alone: {protocol.kind: l2d2c, network.query_drop: 1}
    exclude: [{field: [200 m, 3.2 km], arm: alone}]
    baseline: asking
    metrics: &metrics {watch: [each, collective], show: [energy.sending_j, energy.receiving_j]}

  memory:
    description: The field of 800 m, with room for fewer masks than there are tasks.
    scenario: *swarm
    seeds: [1, 2, 3, 4, 5]
    vary:
      agents.memory: [2, 4, 8]
    arms:
      asking: *asking
      carrying: {}
    baseline: asking
    metrics: *metrics

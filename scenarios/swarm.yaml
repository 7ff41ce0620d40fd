# 12 robots roam a field with a radio, a battery and room for 8 masks, and carry masks for each other.
agents:
  count: 12
  memory: 8
  battery: 2 kJ
  energy: {iteration: 20 J, send: 2 J/MB, receive: 1 J/MB, idle: 0.5 W}
  per_agent: {10: {battery: 1.5 kJ}, 11: {battery: 1 kJ}}  # These two run out.
tasks: {count: 12}
curriculum: {slots: 8}
protocol: {kind: relay}
network:
  radio: {range: 100 m, area: [800 m, 800 m], speed: [2 m/s, 6 m/s]}
  bandwidth: 10 Mbit/s
  forwarding: false
evaluation: {watch: [collective, each]}

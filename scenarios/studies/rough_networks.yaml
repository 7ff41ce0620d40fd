# Hubs against a mesh, and scores against bits, where packets are lost and where links come and go.
description: >-
  12 agents, 8 tasks and 6 slots. An arm is named for its topology, and then for its discovery. Agents forward
  for each other, as the hub topology needs.
scenario:
  tasks: {count: 8}
  curriculum: {slots: 6}
  evaluation: {every: 100 s, watch: [collective]}
  record: {messages: counts}
seeds: [1, 2, 3, 4, 5]
vary:
  network:
    wide area: {network.latency: 40 ms, network.bandwidth: 100 Mbit/s, network.packet_loss: 2%}
    moving: {network.latency: 10 ms, network.bandwidth: 1 Mbit/s, network.contacts: {up: 20 s, down: 200 s}}
arms:
  mesh + broadcast: {}
  mesh + broadcast + bits: {protocol.mask_encoding: bits}
  mesh + hub: {protocol.discovery: hub}
  hubs + hub: {network.topology: hubs, protocol.discovery: hub}
  hubs + hub + bits: {network.topology: hubs, protocol.discovery: hub, protocol.mask_encoding: bits}
  no sharing: {network.query_drop: 1}
exclude: [{network: wide area, arm: mesh + hub}, {network: moving, arm: no sharing}]
baseline: mesh + broadcast
metrics: {show: [control_messages, bytes_masks, query_to_mask_s.median]}

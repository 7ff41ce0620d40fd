# Two sites of six agents, joined by one slow link.
curriculum: {slots: 24}
network:
  topology:
    kind: sites
    sizes: [6, 6]
    between: {latency: 80 ms, bandwidth: 10 Mbit/s}
evaluation: {watch: [collective, each]}

scenario: small.yaml
seeds: [1]
arms: {sharing: {}, alone: {protocol.queries_per_slot: 0}}
baseline: alone

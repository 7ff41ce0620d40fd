# Every event of a run with hubs, loss, churn and a newcomer. After a deliberate change: pytest --update-pins
extends: explore
protocol: {discovery: hub, report_interval: 15 s}
network: {loss: 5%}
churn: {up: 2 min, down: 10 s, amnesia: true}
faults: [{at: 30 s, join: [4], via: [2]}]
expect: {fingerprint: v3-a589cb7e9a07b6d1ccdf2df8}

# Every event of a run with hubs, loss, churn and a newcomer. After a deliberate change: pytest --update-pins
extends: explore
protocol: {discovery: hub, report_interval: 15 s}
network: {loss: 5%}
churn: {up: 2 min, down: 10 s, amnesia: true}
faults: [{at: 30 s, join: [4], via: [2]}]
expect: {fingerprint: v2-95707cb80f4e644534d7b383}

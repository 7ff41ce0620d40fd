"""How well the simulator predicts live runs: 12 real learners, 16 slots, 3 seeds.

Each setting takes 10 minutes. Name some as arguments to run only those.

At speed 5 on two cores it gave these means, simulated / live. The links have the ideal transport and 100 ms
of latency, and the reply window is 1 s. Both sides draw the same curricula, drops and rollouts from the seed.

                             No drops          75% drops           3 hubs, 2 Mbit/s uplinks
    Mean training return     0.828 / 0.828     0.757 / 0.757       0.825 / 0.825
    IDQ                      10,560 / 10,560   2,647.3 / 2,647.3   720 / 720
    QR                       648.7 / 648.7     222 / 222           116 / 115.7
    MR, and MTR alike        163.7 / 163.7     143.3 / 143.3       158 / 157.7
    CLAIM                                                          168.7 / 168.7
    DIRECTORY                                                      507.3 / 507.3
    Median transfer (s)      0.104 / 0.124     0.104 / 0.132       1.95 / 1.99
    Of those over 50 ms of wall time                               2.05 / 2.08
"""

import sys

import pandas as pd
from measuring import verdicts

import l2d2c_sim as l2

SPEED, SEEDS = 5, (1, 2, 3)
BASE = {"curriculum.slots": 16, "network.latency": "100 ms", "protocol.reply_window": "1 s"}
BASE["network.transport"] = "ideal"
SETTINGS = {
    "no drops": {},
    "75% drops": {"network.query_drop": 0.75},
    "hubs, slow uplinks": {
        "protocol.discovery": "hub",
        "network.topology": {"kind": "hubs", "hubs": 3},
        "network.uplink": "2 Mbit/s",
        "network.per_node": {hub: {"uplink": "1 Gbit/s"} for hub in range(3)},
    },
}


def measure(changes: dict, **backend) -> dict:
    runs = [l2.run("drop0", BASE | changes, seed=seed, **backend) for seed in SEEDS]
    messages = pd.concat(run.messages for run in runs).query("outcome != 'cancelled'")
    transfers = messages.query("kind == 'MTR'").eval("arrived_s - sent_s")
    return {
        "training return": pd.concat(run.training for run in runs)["mean_return"].mean(),
        **(messages["kind"].value_counts() / len(SEEDS)).to_dict(),
        "median transfer (s)": transfers.median(),
        "median long transfer (s)": transfers[transfers > 0.05 * SPEED].median(),
        "long transfers": (transfers > 0.05 * SPEED).sum(),
        "late iterations": sum(run.summary.get("live", {}).get("late_iterations", 0) for run in runs),
    }


checks = []
for name in sys.argv[1:] or SETTINGS:
    changes = SETTINGS[name]
    pair = measure(changes), measure(changes, backend="live", speed=SPEED)
    table = pd.DataFrame(pair, ["sim", "live"]).T
    print(f"{name} (learner: mask_ppo)\n{table.round(4)}\n", flush=True)
    for figure, (predicted, found) in table.iterrows():
        if figure == "training return":
            checks.append((f"{name}: {figure}, difference", abs(found - predicted), "<=", 0.03))
        elif figure.isupper() or (figure == "median long transfer (s)" and pd.notna(predicted)):
            checks.append(
                (
                    f"{name}: {figure}, relative",
                    abs(found / predicted - 1),
                    "<=",
                    0.15 if figure.isupper() else 0.2,
                )
            )
sys.exit(verdicts(*checks))

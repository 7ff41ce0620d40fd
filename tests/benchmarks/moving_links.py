"""What the membership keeps of sharing's gain on moving links, and what a long contact trace costs.

    python tests/benchmarks/moving_links.py membership [DISCOVERY...]
    python tests/benchmarks/moving_links.py trace [SETTING=VALUE...]

Both use the surrogate.

Under broadcast, `membership` gave these means of 5 seeds. Without sharing the return is 0.546, and on steady
links it is 0.868, for 17,155 control messages. Those that find no route are tried, but not carried.

                        No forwarding               Forwarding
    Probes              return    tried  carried    return    tried  carried
    with each query      0.692   17,191    2,297     0.753   18,860    6,181
    every 100 ms         0.687  146,990    2,355     0.749  149,843    7,069
    every 30 s           0.562      951      301     0.583    1,347      627

Without forwarding, hub discovery keeps 76% of its own gain under eager probing, and tries 2.5 times as many
messages as on steady links.
"""

import random
import sys
import tempfile
from pathlib import Path
from statistics import mean

from measuring import cost_of, verdicts

import l2d2c_sim as l2

SEEDS = range(1, 6)
ARMS = {
    "no sharing": {"network.query_drop": 1},
    "steady links": {"network.contacts": None},
    "one probe in 30 s": {"protocol.probe_interval": "30 s"},
    "eager: one in 100 ms": {"protocol.probe_interval": "100 ms"},
    "default": {},
}


def measure(changes):
    common = {"learner.kind": "surrogate", "record.messages": "counts", "evaluation.watch": ["collective"]}
    runs = [l2.run("moving", common | changes | {"seed": seed}).summary for seed in SEEDS]
    tried = (sum(kind["sent"] for name, kind in run["messages"].items() if name != "MTR") for run in runs)
    carried = (run["control_messages"] for run in runs)
    return mean(run["mean_training_return"] for run in runs), mean(tried), mean(carried)


def membership(*discoveries):
    checks = []
    for discovery in discoveries or ["broadcast"]:
        for forwarding in False, True:
            case = f"{discovery}, forwarding {forwarding}"
            settings = {"protocol.discovery": discovery, "network.forwarding": forwarding}
            found = {arm: measure(settings | changes) for arm, changes in ARMS.items()}
            for arm, (score, tried, carried) in found.items():
                print(f"{case:28} {arm:22} return {score:.3f}  tried {tried:9,.0f}  carried {carried:9,.0f}")
            (alone, *_), (_, steady, _), _, (eager, *_), (default, cost, _) = found.values()
            checks += [
                (f"{case}: gain over eager probing's", (default - alone) / (eager - alone), ">=", 0.9),
                (f"{case}: attempts over steady links'", cost / steady, "<=", 2),
            ]
    return verdicts(*checks)


def trace(*settings):
    """100,000 contacts of about 20 s among 200 agents, all within the 1,200 s of `moving`."""
    draw = random.Random(1)
    rows = ["source,target,start,end"]
    for _ in range(100_000):
        (one, other), start = draw.sample(range(200), 2), draw.uniform(0, 1150)
        rows.append(f"n{one},n{other},{start:.3f},{start + 0.01 + draw.expovariate(1 / 20):.3f}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "contacts.csv")
        path.write_text("\n".join(rows))
        cost = cost_of(
            "run moving --out out --set learner.kind=surrogate agents.count=200 evaluation.watch=collective "
            f"network.contacts.trace={path} {' '.join(settings)}"
        )
    print(cost.output, f"{cost.cpu_s:.0f} s of CPU time, {cost.peak_mb:.0f} MB")
    return verdicts(("100,000 contacts among 200 agents, in seconds of CPU time", cost.cpu_s, "<=", 120))


if __name__ == "__main__":
    sys.exit({"membership": membership, "trace": trace}[sys.argv[1]](*sys.argv[2:]))

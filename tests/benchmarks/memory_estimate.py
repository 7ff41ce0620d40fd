"""The memory that `check` expects, over the peak that a run really takes. Each runs in a new process."""

import json
import subprocess
import sys

from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.plan.size import Size
from l2d2c_sim.scenario.loading import read_layers

RUN = """
import json, resource, sys, l2d2c_sim
l2d2c_sim.run(json.loads(sys.argv[1]), workers=1)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""
CASES = [  # learner, agents, slots, queries a slot, discovery
    ("scripted", 10_000, 1, 0, "broadcast"),
    ("scripted", 5_000, 4, 1, "gossip"),
    ("scripted", 600, 1, 1, "broadcast"),
    ("mask_ppo", 4, 2, 1, "broadcast"),  # which also compiles the engine, the first time
    ("mask_ppo", 300, 1, 0, "broadcast"),
    ("mask_ppo", 80, 8, 1, "broadcast"),
    ("dd_ppo", 12, 1, 1, "broadcast"),
]

for learner, agents, slots, queries, discovery in CASES:
    settings = {
        "agents": {"count": agents},
        "learner": {"kind": learner},
        "curriculum": {"slots": slots, "steps_per_slot": 2560},
        "protocol": {"queries_per_slot": queries, "discovery": discovery},
    }
    expected = Size(make_plan(read_layers(settings))).memory()
    peak = int(subprocess.check_output([sys.executable, "-c", RUN, json.dumps(settings)]))
    size = f"{learner}, {agents:,} agents, {slots} slots, {discovery}"
    print(f"{size}: {expected / 1e6:,.0f} MB for {peak / 1e6:,.0f} MB, {expected / peak:.2f}", flush=True)

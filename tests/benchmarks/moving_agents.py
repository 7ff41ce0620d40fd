"""What 1,000 moving agents cost against 100 at the same density, and how much of that makes their contacts.

    python tests/benchmarks/moving_agents.py [SETTING=VALUE...]

The agents relay the surrogate's masks. Times are CPU seconds of the whole run, without the program's start.
"""

import math
import sys
import time
from collections import deque
from itertools import takewhile
from pathlib import Path

from measuring import verdicts

import l2d2c_sim as l2
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.plan.timeline import Timeline
from l2d2c_sim.scenario.documents import parse_value
from l2d2c_sim.scenario.loading import read_layers

AGENTS_A_SQUARE_KM = 40
SWARM = {
    "learner": "surrogate",
    "protocol": "relay",
    "tasks": {"count": 4},
    "curriculum": {"slots": 2},
    "network": {"radio": {"speed": ["2 m/s", "10 m/s"]}, "forwarding": False, "bandwidth": "10 Mbit/s"},
    "record": {"messages": "counts"},
    "evaluation": {"watch": ["collective"]},
}


def measure(agents, changes):
    side = 1000 * math.sqrt(agents / AGENTS_A_SQUARE_KM)
    changes = {"agents.count": agents, "network.radio.area": f"{side:.0f} m"} | changes
    began = time.process_time()
    summary = l2.run(SWARM, changes, workers=1).summary
    whole = time.process_time() - began

    plan = make_plan(read_layers(SWARM).overridden(changes, "the benchmark", Path()))
    began, end = time.process_time(), summary["sim_time_s"] * SECOND
    deque(takewhile(lambda change: change.time <= end, Timeline(plan).contacts()), maxlen=0)
    contacts = time.process_time() - began
    messages = sum(kind["sent"] for kind in summary["messages"].values())
    print(
        f"{agents:5,} agents: {whole:6.2f} s, of which {contacts:5.2f} s make "
        f"{summary['events'].get('link_up', 0):,} contacts; {messages:,} messages"
    )
    return whole, contacts


def main(*settings):
    changes = {key: parse_value(value, key) for key, value in (each.split("=", 1) for each in settings)}
    measure(10, changes)  # This loads what any run needs.
    few = [measure(100, changes | {"seed": seed})[0] for seed in range(1, 6)]
    many, contacts = measure(1000, changes)
    return verdicts(
        ("time of 1,000 agents over that of 100", many * len(few) / sum(few), "<=", 12),
        ("time of making contacts over the rest of the run", contacts / (many - contacts), "<=", 1),
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

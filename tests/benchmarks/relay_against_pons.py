"""Flooding against the epidemic router of PONS, on one contact plan.

    pip install --no-deps pons-dtn==0.2.1      # It pins older libraries than it needs.
    python tests/benchmarks/relay_against_pons.py

Each of several agents has one mask after 10 s, and PONS gets a bundle of that size at the same node and time.
No node is a bundle's destination, so that PONS floods it to all.
"""

import random
import sys
import tempfile
from pathlib import Path
from statistics import median

import pons
from measuring import verdicts
from pons.net.plans.core import CoreContact

import l2d2c_sim as l2

AGENTS, SOURCES, CONTACTS = 30, 10, 110
MADE_S, END_S = 10, 900
MASK_BYTES, BITS_A_SECOND, LATENCY_MS, SCAN_S = 438_400, 10**7, 5, 0.25


def contact_plan():
    draws = random.Random(1)
    starts = [draws.randrange(END_S - 40) for _ in range(CONTACTS)]
    return [(*draws.sample(range(AGENTS), 2), start, start + draws.randint(5, 30)) for start in starts]


def delays_here(contacts):
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "contacts.csv"
        trace.write_text("\n".join(["source,target,start,end", *(",".join(map(str, c)) for c in contacts)]))
        sources = {agent: [agent] for agent in range(SOURCES)}
        scenario = {
            "tasks": {"count": SOURCES + 1},
            "agents": {"count": AGENTS, "iteration_time": f"{MADE_S} s", "jitter": 0}
            | {"per_agent": {agent: {"start": 0} for agent in range(AGENTS)}},
            "curriculum": {"order": [SOURCES], "per_agent": sources, "slots": END_S // MADE_S}
            | {"steps_per_slot": 1280},
            "learner": {"kind": "scripted", "script": {agent: {agent: [0.9]} for agent in sources}},
            "protocol": "relay",
            "network": {"contacts": {"trace": str(trace)}, "forwarding": False}
            | {"bandwidth": f"{BITS_A_SECOND} bit/s", "latency": f"{LATENCY_MS} ms"},
        }
        given = l2.run(scenario).messages.query("kind == 'GIVE' and outcome == 'delivered'")
    return (given.groupby(["task", "receiver"])["arrived_s"].min() - MADE_S).to_dict()


def delays_of_pons(contacts):
    delays = {}

    class Timed(pons.EpidemicRouter):
        def on_msg_received(self, msg, remote_id, was_known):
            if self.my_id != msg.src:
                delays.setdefault((msg.src, self.my_id), self.env.now - MADE_S)
            super().on_msg_received(msg, remote_id, was_known)

    def make_bundles():
        yield simulation.env.timeout(MADE_S)
        for source in range(SOURCES):
            nodes[source].router.add(pons.Message(f"mask {source}", source, AGENTS, MASK_BYTES, MADE_S))

    rate = BITS_A_SECOND // 8  # PONS divides a bundle's bytes by this.
    spans = [
        CoreContact((start, end), (one, other), rate, 0, LATENCY_MS, 0) for one, other, start, end in contacts
    ]
    network = pons.NetworkSettings("plan", range=0, contactplan=pons.CoreContactPlan(contacts=spans))
    nodes = pons.generate_nodes(AGENTS, net=[network], router=Timed(scan_interval=SCAN_S))
    simulation = pons.NetSim(END_S, nodes, config={"movement_logger": False, "peers_logger": False})
    simulation.setup()
    simulation.env.process(make_bundles())
    simulation.env.run(END_S)
    return delays


def main():
    contacts = contact_plan()
    ours, theirs = delays_here(contacts), delays_of_pons(contacts)
    for name, delays in ("relay", ours), ("PONS", theirs):
        share = len(delays) / (SOURCES * (AGENTS - 1))
        print(
            f"{name:6} reached {share:.1%} of the agents, after a median of {median(delays.values()):.1f} s"
        )
    print(f"{len(ours.keys() ^ theirs.keys())} pairs of mask and agent were reached by only one of them.")
    return verdicts(
        ("gap in the share reached", abs(len(ours) / len(theirs) - 1), "<=", 0.1),
        ("gap in the median delay", abs(median(ours.values()) / median(theirs.values()) - 1), "<=", 0.1),
    )


if __name__ == "__main__":
    sys.exit(main())

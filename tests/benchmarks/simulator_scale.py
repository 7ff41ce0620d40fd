"""The simulator's own cost, with surrogate learners: against another checkout, and as a run grows.

    python tests/benchmarks/simulator_scale.py --against CHECKOUT [PART...]

The usual parts take about three minutes. `hubs`, `moving` and `faults` run in turn here and in the checkout,
such as the last release, and are left out without one. `growth` has ten times the agents. The other parts,
`messages`, `ring` and `size`, run only if they are named. All times are CPU times.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import simpy
from measuring import cost_of, verdicts

import l2d2c_sim as l2

HERE = Path(__file__).resolve().parents[2]
TIMEOUTS = 1_000_000

HUBS = "drop0 --quiet --set learner.kind=surrogate network.topology=hubs protocol.discovery=hub"
MOVING = (
    "moving --quiet --set learner.kind=surrogate agents.count=200 network.forwarding=true "
    "evaluation.watch=collective record.messages=counts"
)
GOSSIP = {"protocol.discovery": "gossip"}
SLOW_HUBS = {"network.topology": "hubs", "protocol.discovery": "hub", "network.uplink": "1 Mbit/s"}
CHURN = GOSSIP | {"network.topology": "small_world", "churn": {"up": "10 min", "down": "2 min"}}


def in_both(line, checkout):
    """Give our time and the checkout's for a run, and whether the same things happened in both."""
    with tempfile.TemporaryDirectory() as folder:
        outs = Path(folder, "ours"), Path(folder, "theirs")
        ours, theirs = (
            cost_of(f"{line} --out {out}", tree).cpu_s
            for out, tree in zip(outs, (HERE, checkout), strict=True)
        )
        tables = ("training", "events", "message_counts", "links")
        return (
            ours,
            theirs,
            all(happened(outs[0], table).equals(happened(outs[1], table)) for table in tables),
        )


def happened(folder, table):
    """The counts' bytes are left out, because 0.2.0 counted the unsent part of a lost transfer."""
    rows = pd.read_parquet(folder / f"{table}.parquet")
    return rows.drop(columns="bytes") if table == "message_counts" else rows


def halved(name, ours, theirs, same=None):
    print(f"{name}: {ours:.2f} s, against {theirs:.2f} s", flush=True)
    yield name, ours / theirs, "<=", 0.5
    if same is not None:
        yield "  with the same events", same, ">=", 1


def hubs(checkout):
    costs = in_both(f"{HUBS} agents.count=1000 curriculum.slots=16", checkout)
    yield from halved("1,000 agents on hubs, for 16 slots", *costs)


def moving(checkout):
    """A slot's time is the difference between runs of one and of two, which leaves out the start-up."""
    one, two = (in_both(f"{MOVING} curriculum.slots={slots}", checkout) for slots in (1, 2))
    ours, theirs = (two[at] - one[at] for at in (0, 1))
    yield from halved("a slot of 200 agents that forward over moving links", ours, theirs, one[2] and two[2])


def faults(checkout):
    rows = (f"  - {{at: {50 * index} ms, crash: [{index % 4}], for: 10 ms}}\n" for index in range(2000))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "faults.yaml")
        path.write_text("extends: quick\nlearner: {kind: surrogate}\nfaults:\n" + "".join(rows))
        turns = [[cost_of(f"check {path}", tree).cpu_s for tree in (HERE, checkout)] for _ in range(2)]
    yield from halved("`check` of 2,000 faults", *map(min, zip(*turns, strict=True)))


def tenfold(name, agents, slots, changes):
    """Give the growth in time, less the start-up, and in the links that messages crossed."""
    costs, crossed = [], []
    for count in agents, agents, 10 * agents:  # The first run loads what this network needs.
        size = {"learner.kind": "surrogate", "agents.count": count, "curriculum.slots": slots}
        began = time.process_time()
        run = l2.run("drop0", changes | size)
        costs.append(time.process_time() - began)
        crossed.append(run.links["messages"].sum())
    work = crossed[2] / crossed[1]
    times = f"{costs[1]:.1f} s for {agents} agents, then {costs[2]:.1f} s"
    print(f"{name}: {times} for {work:.1f} times the links crossed", flush=True)
    return costs[2] / costs[1], work


def growth(_):
    for name, *case in ("hubs with slow uplinks", 100, 4, SLOW_HUBS), ("gossip under churn", 300, 4, CHURN):
        yield f"ten times the agents, {name}", tenfold(name, *case)[0], "<=", 12


def ring(_):
    cost, crossed = tenfold("gossip on a ring", 100, 2, GOSSIP | {"network.topology": "ring"})
    yield "ten times the agents on a ring, for each link crossed", cost / crossed, "<=", 1


def size(_):
    base, wide, long = (
        cost_of(f"{HUBS} agents.count={agents} curriculum.slots={slots}")
        for agents, slots in ((1000, 16), (10_000, 16), (1000, 160))
    )
    print(f"1,000 agents on hubs, for 16 slots: {base.cpu_s:.1f} s, {base.peak_mb:.0f} MB", flush=True)
    yield "10,000 agents over 1,000, time", wide.cpu_s / base.cpu_s, "<=", 12
    yield "10,000 agents, peak MB", wide.peak_mb, "<=", 1500
    yield "ten times the slots, time", long.cpu_s / base.cpu_s, "<=", 11
    yield "ten times the slots, memory", long.peak_mb / base.peak_mb, "<=", 1.5


def bare_timeout_s():
    def ticker(env):
        for _ in range(TIMEOUTS):
            yield env.timeout(1)

    env = simpy.Environment()
    env.process(ticker(env))
    began = time.process_time()
    env.run()
    return (time.process_time() - began) / TIMEOUTS


def message_s():
    """This is a broadcast run less the same run without queries, over its control messages."""
    costs = []
    for queries in 0, 5:
        changes = {"learner.kind": "surrogate", "agents.count": 48, "protocol.queries_per_slot": queries}
        began = time.process_time()
        summary = l2.run("drop0", changes | {"curriculum.slots": 32}).summary
        costs.append(time.process_time() - began)
    return (costs[1] - costs[0]) / summary["control_messages"]


def messages(_):
    l2.run("quick", {"learner.kind": "surrogate"})  # This imports what a run needs.
    timeout, message = map(min, zip(*((bare_timeout_s(), message_s()) for _ in range(3)), strict=True))
    print(f"a bare timeout: {timeout * 1e6:.2f} µs; a control message: {message * 1e6:.2f} µs", flush=True)
    yield "a control message, in bare timeouts", message / timeout, "<=", 10


def main():
    parts = {part.__name__: part for part in (hubs, moving, faults, growth, messages, ring, size)}
    compared = ["hubs", "moving", "faults"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--against", metavar="CHECKOUT")
    parser.add_argument("parts", nargs="*", metavar="PART")
    given = parser.parse_args()
    names = given.parts or [*(compared if given.against else ()), "growth"]
    for name in names:
        if name not in parts or (name in compared and not given.against):
            parser.error(f"{name} needs --against" if name in parts else f"there is no part {name}")
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its byte code, so neither checkout is to pay for compiling it.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", cache)
        if given.against:
            in_both(f"{HUBS} agents.count=20 curriculum.slots=1", given.against)
        return verdicts(*(check for name in names for check in parts[name](given.against)))


if __name__ == "__main__":
    sys.exit(main())

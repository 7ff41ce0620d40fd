"""The simulator's own cost, with surrogate learners: of a message, of more agents, and of a longer run.

Name some of `messages`, `growth` and `size` as arguments to run only those. `against CHECKOUT` compares
1,000 agents on hubs with another checkout of the project, such as the last release.
"""

import sys
import time

import simpy
from measuring import cost_of, verdicts

import l2d2c_sim as l2

TIMEOUTS = 1_000_000

_GOSSIP = {"protocol.discovery": "gossip"}
HARD = {  # agents, slots and settings
    "hubs with slow uplinks": (
        100,
        4,
        {"network.topology": "hubs", "protocol.discovery": "hub", "network.uplink": "1 Mbit/s"},
    ),
    "gossip on a small world under churn": (
        300,
        4,
        _GOSSIP | {"network.topology": "small_world", "churn": {"up": "10 min", "down": "2 min"}},
    ),
    "gossip on a ring": (100, 2, _GOSSIP | {"network.topology": "ring"}),
}


def bare_timeout_s() -> float:
    def ticker(env):
        for _ in range(TIMEOUTS):
            yield env.timeout(1)

    env = simpy.Environment()
    env.process(ticker(env))
    began = time.process_time()
    env.run()
    return (time.process_time() - began) / TIMEOUTS


def message_s() -> float:
    """A broadcast run less the same run without queries, over its control messages."""
    costs = []
    for queries in 0, 5:
        changes = {"learner.kind": "surrogate", "agents.count": 48, "protocol.queries_per_slot": queries}
        began = time.process_time()
        summary = l2.run("drop0", changes | {"curriculum.slots": 32}).summary
        costs.append(time.process_time() - began)
    return (costs[1] - costs[0]) / summary["control_messages"]


def on_hubs(agents: int, slots: int, checkout: str | None = None):
    cost = cost_of(
        f"drop0 --quiet --set learner.kind=surrogate network.topology=hubs protocol.discovery=hub "
        f"agents.count={agents} curriculum.slots={slots}",
        checkout,
    )
    print(
        f"{agents:6,} agents, {slots:3} slots: {cost.cpu_s:6.1f} s of CPU, {cost.peak_mb:5.0f} MB", flush=True
    )
    return cost


def messages():
    timeout, message = (
        min(times) for times in zip(*((bare_timeout_s(), message_s()) for _ in range(3)), strict=True)
    )
    print(f"a bare timeout: {timeout * 1e6:.2f} µs; a control message: {message * 1e6:.2f} µs", flush=True)
    yield "a control message, in bare timeouts", message / timeout, "<=", 10


def growth():
    """Ten times the agents, where the network is the costly part. Start-up is left out."""
    for name, (agents, slots, changes) in HARD.items():
        costs, crossed = [], []
        for count in agents, agents, 10 * agents:  # the first run loads what this network needs
            size = {"learner.kind": "surrogate", "agents.count": count, "curriculum.slots": slots}
            began = time.process_time()
            run = l2.run("drop0", changes | size)
            costs.append(time.process_time() - began)
            crossed.append(run.links["messages"].sum())
        print(f"{name}: {costs[1]:.1f} s of CPU for {agents} agents, then {costs[2]:.1f} s", flush=True)
        ratio = costs[2] / costs[1]
        if changes["network.topology"] == "ring":  # its paths grow tenfold too
            yield f"{name}, time for each link crossed", ratio * crossed[1] / crossed[2], "<=", 1
        else:
            yield f"{name}, time", ratio, "<=", 12


def size():
    base, wide, long = on_hubs(1000, 16), on_hubs(10_000, 16), on_hubs(1000, 160)
    yield "10,000 agents over 1,000, time", wide.cpu_s / base.cpu_s, "<=", 12
    yield "10,000 agents, peak MB", wide.peak_mb, "<=", 1500
    yield "ten times the slots, time", long.cpu_s / base.cpu_s, "<=", 11
    yield "ten times the slots, memory", long.peak_mb / base.peak_mb, "<=", 1.5


def against(checkout: str):
    theirs, ours = on_hubs(1000, 16, checkout), on_hubs(1000, 16)
    counts = [cost.output.split("\n\n")[0] for cost in (theirs, ours)]
    yield "1,000 agents on hubs, time over the other checkout's", ours.cpu_s / theirs.cpu_s, "<=", 0.5
    yield "the same counts of messages", counts[0] == counts[1], ">=", 1


if sys.argv[1:2] == ["against"]:
    sys.exit(verdicts(*against(sys.argv[2])))

PARTS = {part.__name__: part for part in (messages, growth, size)}
l2.run("quick", {"learner.kind": "surrogate"})  # lazy imports
sys.exit(verdicts(*(check for name in sys.argv[1:] or PARTS for check in PARTS[name]())))

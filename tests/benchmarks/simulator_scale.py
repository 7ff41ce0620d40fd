"""The simulator's own cost, with surrogate learners: of a message, of more agents, and of a longer run."""

import sys
import time

import simpy
from measuring import cost_of, verdicts

import l2d2c_sim as l2

TIMEOUTS = 1_000_000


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


def on_hubs(agents: int, slots: int):
    cost = cost_of(
        f"drop0 --quiet --set learner.kind=surrogate network.topology=hubs protocol.discovery=hub "
        f"agents.count={agents} curriculum.slots={slots}"
    )
    print(
        f"{agents:6,} agents, {slots:3} slots: {cost.cpu_s:6.1f} s of CPU, {cost.peak_mb:5.0f} MB", flush=True
    )
    return cost


l2.run("quick", {"learner.kind": "surrogate"})  # lazy imports
timeout, message = (
    min(times) for times in zip(*((bare_timeout_s(), message_s()) for _ in range(3)), strict=True)
)
print(f"a bare timeout: {timeout * 1e6:.2f} µs; a control message: {message * 1e6:.2f} µs", flush=True)
base, wide, long = on_hubs(1000, 16), on_hubs(10_000, 16), on_hubs(1000, 160)
sys.exit(
    verdicts(
        ("a control message, in bare timeouts", message / timeout, "<=", 15),
        ("10,000 agents over 1,000, time", wide.cpu_s / base.cpu_s, "<=", 15),
        ("10,000 agents, peak MB", wide.peak_mb, "<=", 2000),
        ("ten times the slots, time", long.cpu_s / base.cpu_s, "<=", 11),
        ("ten times the slots, memory", long.peak_mb / base.peak_mb, "<=", 1.5),
    )
)

"""How long the simulator's slow cases take, over their time in another checkout.

    python tests/benchmarks/against_release.py OTHER_CHECKOUT [faults] [moving]

Each case runs in turn in both, and the least CPU time counts. A slot's time is the difference between runs of
one slot and of three, which leaves out the start-up. Both must send and deliver the same messages.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from measuring import cost_of, verdicts

ROUNDS = 3
MOVING = (
    "run moving --set learner.kind=surrogate agents.count=200 network.forwarding=true "
    "evaluation.watch=collective record.messages=counts"
)


def least(line, checkouts):
    """Give the least CPU time in each checkout. `{}` in the line stands for a new folder."""
    times, messages = {checkout: [] for checkout in checkouts}, set()
    for checkout in checkouts * ROUNDS:
        os.environ["PYTHONPATH"] = str(checkout)
        with tempfile.TemporaryDirectory() as folder:
            times[checkout].append(cost_of(line.format(folder)).cpu_s)
            for path in Path(folder).glob("*/summary.json"):
                totals = json.loads(path.read_text())["messages"].items()
                messages.add(frozenset((kind, n["sent"], n["delivered"]) for kind, n in totals if n["sent"]))
    if len(messages) > 1:
        sys.exit(f"The two checkouts do not send the same messages: {line}")
    return [min(times[checkout]) for checkout in checkouts]


def faults(checkouts):
    rows = (f"  - {{at: {50 * index} ms, crash: [{index % 4}], for: 10 ms}}\n" for index in range(2000))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "faults.yaml")
        path.write_text("extends: quick\nlearner: {kind: surrogate}\nfaults:\n" + "".join(rows))
        return "`check` of 2,000 faults", least(f"check {path}", checkouts)


def moving(checkouts):
    one, three = (least(f"{MOVING} curriculum.slots={slots} --out {{}}/run", checkouts) for slots in (1, 3))
    slot = [(longer - shorter) / 2 for shorter, longer in zip(one, three, strict=True)]
    return "a slot of 200 agents that forward over moving links", slot


def main(other, *cases):
    checkouts, checks = [Path(__file__).resolve().parents[2], Path(other).resolve()], []
    for case in cases or ("faults", "moving"):
        name, (ours, theirs) = {"faults": faults, "moving": moving}[case](checkouts)
        print(f"{name}: {ours:.2f} s, against {theirs:.2f} s", flush=True)
        checks.append((name, ours / theirs, "<=", 0.5))
    return verdicts(*checks)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

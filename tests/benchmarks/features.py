"""What each feature costs, small and large, through the command line and from Python.

    python tests/benchmarks/features.py [WORD...]

With words, it times only the cases whose names have one. A case may read the folder of an earlier one.
The surrogate stands in wherever learning is not the point. `learner_speed.py` times the engines.
"""

import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

from measuring import cost_of

import l2d2c_sim as l2

SURROGATE = "--set learner.kind=surrogate"
LARGE = (
    f"churn {SURROGATE} agents.count=150 curriculum.slots=12 network.topology=small_world "
    "protocol.discovery=gossip record.messages=all evaluation.watch=[collective,each,3]"
)
REAL = "quick --workers 1 --set agents.count=7 tasks.count=7 curriculum.slots=7"
LIARS = "adversaries.agents=25% adversaries.behaviour=inflate"
SEEDS = ",".join(map(str, range(12)))
STUDY = """\
scenario: {extends: drop50, learner: {kind: surrogate}, agents: {count: 6}, curriculum: {slots: 8}}
vary: {network.query_drop: [0, 0.3, 0.6, 0.9]}
"""

COMMANDS = {
    "start-up: --help": "--help",
    "check, small": "check quick",
    "check, large": "check hubs --set agents.count=5000",
    "run, small": f"quick {SURROGATE} --out small",
    "run, large": f"{LARGE} --out large",
    "run, large, another seed": f"{LARGE} --seed 2 --out other",
    "report, small": "report small",
    "report, large": "report large",
    "export, small": "report small --export figures",
    "diff, small": "diff small small",
    "diff, large": "diff large other",
    "real learners": f"{REAL} --out real",
    "real learners with verification": f"{REAL} protocol.verify={{}} --out verified",
    "verification, large": f"{LARGE} protocol.verify={{}} {LIARS}",
    "MOSAIC": "mosaic --workers 1 --set curriculum.steps_per_slot=10240",
    "live, 4 agents": f"quick --backend live --speed 40 {SURROGATE} curriculum.slots=3",
    "explore, 40 schedules": "explore explore --schedules 40",
    "study, 4 runs": "study study.yaml --workers 1 --seeds 1 --out few",
    "study, 48 runs": f"study study.yaml --workers 1 --seeds {SEEDS} --out many",
    "study, resumed when finished": f"study study.yaml --seeds {SEEDS} --out many --resume",
    "study, its report": "report many",
}

SEVEN = {"agents.count": 7, "tasks.count": 7, "curriculum.slots": 7}


def stop_late(done):
    if done > 0.8:
        raise KeyboardInterrupt


def interrupted():
    with suppress(KeyboardInterrupt):
        l2.run("quick", SEVEN, out="stopped", workers=1, progress=stop_late)


CALLS = {
    "Python: run, small, the first": lambda: l2.run("quick", {"learner.kind": "surrogate"}),
    "Python: run, small, the second": lambda: l2.run("quick", {"learner.kind": "surrogate"}),
    "Python: load, large": lambda: l2.load("large").summary,
    "Python: tables, large": lambda: [l2.load("large").table(name) for name in ("messages", "training")],
    "Python: log, large": lambda: l2.load("large").log(),
    "Python: diff, large": lambda: l2.diff(l2.load("large"), l2.load("other")),
    "Python: real learners, stopped at 80%": interrupted,
    "Python: real learners, resumed": lambda: l2.run("quick", SEVEN, out="stopped", workers=1, resume=True),
}


def main(words):
    print(f"{'':40} {'CPU s':>7} {'wall s':>7} {'MB':>6}")
    for name, case in (COMMANDS | CALLS).items():
        if words and not any(word in name for word in words):
            continue
        if callable(case):
            cpu, wall = time.process_time(), time.perf_counter()
            case()
            print(f"{name:40} {time.process_time() - cpu:7.2f} {time.perf_counter() - wall:7.2f}", flush=True)
        else:
            cost = cost_of(case, folder=".", statuses=(0, 1) if case.startswith("diff") else (0,))
            print(f"{name:40} {cost.cpu_s:7.2f} {cost.wall_s:7.2f} {cost.peak_mb:6.0f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("study.yaml").write_text(STUDY)
        main(sys.argv[1:])

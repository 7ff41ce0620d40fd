"""A task without a table on one worker and on two. Needs two idle cores, and takes a minute or two.

python tests/benchmarks/python_environments.py [SLOTS]

The workers' start-up is timed too, so the ratio is lower for fewer slots than the default three.
"""

import resource
import sys
import time

from measuring import verdicts

import l2d2c_sim as l2

SCENARIO = {
    "tasks": {"suite": "gymnasium", "envs": [{"id": "Acrobot-v1", "floor": -500}]},
    "agents": {"count": 8},
    "curriculum": {"slots": int((sys.argv[1:] or [3])[0])},
}


def cpu_times():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return [usage.ru_utime + usage.ru_stime for usage in usages]


def measure(workers):
    began, before = time.perf_counter(), cpu_times()
    fingerprint = l2.run(SCENARIO, workers=workers).summary["fingerprint"]
    wall = time.perf_counter() - began
    own, of_workers = (now - then for now, then in zip(cpu_times(), before, strict=True))
    print(f"--workers {workers}: {wall:.1f} s. CPU: {own:.1f} s here and {of_workers:.1f} s in workers")
    return fingerprint, wall, own + of_workers


l2.run(SCENARIO, {"agents.count": 1, "curriculum.steps_per_slot": 512})  # fills the compile cache
(first, one, work), (second, two, shared_work) = measure(1), measure(2)
sys.exit(
    verdicts(
        ("two workers over one", one / two, ">=", 1.6),
        ("CPU time of two workers over one's", shared_work / work, "<=", 1.25),
        ("different fingerprints", first != second, "<=", 0),
    )
)

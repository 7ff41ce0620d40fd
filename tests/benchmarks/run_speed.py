"""Whole runs on one worker and on two, and the start-up of short commands. It needs two idle cores.

    python tests/benchmarks/run_speed.py [CHECKOUT]

Start-up, evaluation and the report are all timed. With the folder of another checkout, drop95 is also timed
there.
"""

import sys
from pathlib import Path

from measuring import cost_of, verdicts

RUNS = {
    "drop95": "drop95 --quiet",
    "Hopper": f"{Path(__file__).with_name('hopper.yaml').resolve()} --quiet",
}

cost_of("quick --quiet")  # fills the compile cache
checks = [
    (f"{line}, s", min(cost_of(line).wall_s for _ in range(3)), "<=", 5 if "quick" in line else 1)
    for line in ("--help", "check drop95", "quick -q")
]
for name, line in RUNS.items():
    one, two = (cost_of(f"{line} --workers {workers}") for workers in (1, 2))
    print(f"{name}: {one.wall_s:.1f} s on one worker, {two.wall_s:.1f} s on two, with {two.peak_mb:.0f} MB")
    checks.append((f"{name}: two workers over one", one.wall_s / two.wall_s, ">=", 1.8))
    for checkout in sys.argv[1:] if name == "drop95" else ():
        cost_of("quick --quiet", checkout)
        other = cost_of(f"{line} --workers 2", checkout)
        checks.append((f"{name}: its time over the checkout's", two.wall_s / other.wall_s, "<=", 0.7))
sys.exit(verdicts(*checks))

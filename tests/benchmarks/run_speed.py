"""A whole drop95 on one and two workers, and the start-up of short commands. Needs two idle cores."""

import sys

from measuring import cost_of, verdicts

cost_of("quick --quiet")  # fills the compile cache
start_up = {
    line: min(cost_of(line).wall_s for _ in range(3)) for line in ("--help", "check drop95", "quick -q")
}
one, two = (cost_of(f"drop95 --quiet --workers {workers}") for workers in (1, 2))
print(two.output)
print(f"drop95: {one.wall_s:.1f} s on one worker, {two.wall_s:.1f} s on two")
sys.exit(
    verdicts(
        ("two workers over one", one.wall_s / two.wall_s, ">=", 1.6),
        ("drop95, peak MB", two.peak_mb, "<=", 1000),
        *((f"{line}, s", wall, "<=", 5 if "quick" in line else 1) for line, wall in start_up.items()),
    )
)

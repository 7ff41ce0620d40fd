"""A study on one worker and on two, and its memory with ten times the cells. Needs two idle cores."""

import sys
import tempfile
from pathlib import Path

from measuring import cost_of, verdicts

with tempfile.TemporaryDirectory() as folder:
    study = Path(folder) / "study.yaml"
    study.write_text("scenario: {extends: drop95, curriculum: {slots: 16}}\nseeds: [1, 2, 3, 4, 5, 6, 7, 8]")
    cost_of("quick --quiet")  # fills the compile cache
    one, two = (cost_of(f"study {study} --quiet --workers {workers}") for workers in (1, 2))
    few, many = (
        cost_of(
            f"study {study} --quiet --seeds {','.join(map(str, range(cells)))} --set learner.kind=surrogate"
        )
        for cells in (20, 200)
    )
print(f"8 cells: {one.wall_s:.1f} s on one worker, {two.wall_s:.1f} s on two")
print(f"largest process: {few.peak_mb:.0f} MB with 20 cells, {many.peak_mb:.0f} MB with 200")
sys.exit(
    verdicts(
        ("two workers over one", one.wall_s / two.wall_s, ">=", 1.6),
        ("ten times the cells, memory", many.peak_mb / few.peak_mb, "<=", 1.25),
    )
)

"""Running the command line as a user would, and measuring the process."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


def cost_of(line: str, checkout: str | None = None, folder: str | None = None, statuses=(0,)) -> Cost:
    """With `checkout`, run the code there in place of the installed package. A `folder` keeps the output."""
    env = os.environ | {"PYTHONPATH": os.path.abspath(checkout)} if checkout else None
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        command = [sys.executable, "-m", "l2d2c_sim", *line.split()]
        folder = folder or scratch
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in statuses:
            sys.exit(f"failed: {line}")
        wall = time.perf_counter() - began
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, output)


def verdicts(*checks: tuple[str, float, str, float]) -> int:
    """Print each (name, value, "<=" or ">=", target), and give the exit status."""
    met = [value <= target if relation == "<=" else value >= target for _, value, relation, target in checks]
    for (name, value, relation, target), holds in zip(checks, met, strict=True):
        print(f"{name:58} {value:9.3f}  target {relation} {target:<6g} {'met' if holds else 'MISSED'}")
    return int(not all(met))

"""Kills a real run under churn and loss at random moments, resumes it each time, and compares the end.

python tests/benchmarks/resume_after_kills.py [--kills 20]
"""

import argparse
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import l2d2c_sim as l2
from l2d2c_sim.results.store.tables import COLUMNS
from l2d2c_sim.scenario.documents import to_yaml

SCENARIO = {
    "tasks": {"count": 4},
    "agents": {"count": 4, "iteration_time": "10 s"},
    "curriculum": {"slots": 24, "steps_per_slot": 512 * 8},
    "learner": {"hidden": [16], "rollout": 128, "new_mask": "linear_combination"},
    "network": {"loss": 0.1},
    "churn": {"up": "300 s", "down": "30 s"},
    "evaluation": {"watch": ["collective", "each"]},
    "record": {"checkpoint": "20 ms"},  # so short that many kills come within a checkpoint
}
# It says when the run has passed a part, and is killed up to 30 ms later.
CHILD = """
import sys, l2d2c_sim as l2
tell = lambda part: part >= float(sys.argv[3]) and print(flush=True)
l2.run(sys.argv[1], out=sys.argv[2], resume=True, workers=2, progress=tell)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, draws = parser.parse_args().kills, random.Random(0)
    with TemporaryDirectory() as name:
        scenario, folder = Path(name) / "s.yaml", Path(name) / "killed"
        scenario.write_text(to_yaml(SCENARIO))
        whole = l2.run(scenario, {"record.checkpoint": None}, out=Path(name) / "whole")
        torn = 0
        for part in sorted(draws.uniform(0, 0.85) for _ in range(kills)):
            command = [sys.executable, "-c", CHILD, scenario, folder, str(part)]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
                child.stdout.readline()
                time.sleep(draws.uniform(0, 0.03))
                child.kill()
            assert child.returncode == -9 and not (folder / "summary.json").exists()
            torn += (folder / "checkpoint.sqlite-journal").exists()
        assert (folder / "checkpoint.sqlite").exists()
        subprocess.run([sys.executable, "-m", "l2d2c_sim", scenario, "--out", folder, "--resume"], check=True)
        resumed = l2.load(folder)
        assert resumed.summary | {"wall_time_s": 0} == whole.summary | {"wall_time_s": 0}
        assert all(resumed.table(table).equals(whole.table(table)) for table in COLUMNS)
        assert sorted(os.listdir(folder)) == sorted(os.listdir(whole.folder))
        print(f"mask_ppo, {kills} kills ({torn} within a checkpoint): the same tables and fingerprint.")


if __name__ == "__main__":
    main()

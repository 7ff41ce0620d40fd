"""What checkpoints cost drop95, in CPU time. Noise between two runs would hide it, so it is timed in one.

python tests/benchmarks/checkpoint_cost.py [INTERVAL]
"""

import sys
import time
from collections import Counter
from tempfile import TemporaryDirectory

from measuring import verdicts

import l2d2c_sim as l2
from l2d2c_sim.runs.resume.jobs import JournalJobs
from l2d2c_sim.runs.resume.journal import Journal
from l2d2c_sim.sim.jobs import JobPool

spent, calls = Counter(), Counter()


def time_calls(kind, name, clock=time.thread_time):
    method = getattr(kind, name)

    def timed(*arguments):
        began = clock()
        try:
            return method(*arguments)
        finally:
            spent[kind] += clock() - began
            calls[name] += 1

    setattr(kind, name, timed)


for kind in JournalJobs, JobPool:
    time_calls(kind, "submit")
    time_calls(kind, "collect")
time_calls(Journal, "commit", time.perf_counter)
with TemporaryDirectory() as folder:
    began = time.process_time()
    l2.run("drop95", {"record.checkpoint": (sys.argv[1:] or ["60 s"])[0]}, out=folder, workers=1)
    total = time.process_time() - began
cost = spent[JournalJobs] - spent[JobPool]
print(f"mask_ppo: {cost:.2f} of {total:.1f} s of CPU time, with {calls['commit']} checkpoints.")
print(f"Committing them to the disk took {spent[Journal]:.2f} s of wall time.")
sys.exit(verdicts(("checkpoints' share of drop95", cost / total, "<=", 0.05)))

"""What `record.tensorboard` costs, in CPU time. Noise between two runs would hide it, so it is timed in one.

python tests/benchmarks/tensorboard_cost.py [SLOTS]

The cost includes loading TensorBoard's messages, which a short run feels more.
"""

import sys
import time
from tempfile import TemporaryDirectory

from measuring import verdicts

import l2d2c_sim as l2
from l2d2c_sim.results.store.tensorboard_log import TensorBoardLog

spent = 0.0


def timed(method):
    def call(*arguments):
        global spent
        began = time.thread_time()
        method(*arguments)
        spent += time.thread_time() - began

    return call


for name in "__init__", "record", "checkpoint", "close":
    setattr(TensorBoardLog, name, timed(getattr(TensorBoardLog, name)))
shares = {}
for learner in "mask_ppo", "surrogate":
    changes = {"record.tensorboard": True, "learner.kind": learner}
    changes |= {"curriculum.slots": int(sys.argv[1])} if sys.argv[1:] else {}
    with TemporaryDirectory() as folder:
        spent, began = 0.0, time.process_time()
        run = l2.run("drop95", changes, out=folder, workers=1, device="cpu")
        total = time.process_time() - began
    shares[learner], each = spent / total, 1e6 * spent / run.summary["iterations"]
    print(f"{learner}: {spent:.2f} of {total:.1f} s of CPU time, which is {each:.0f} µs an iteration.")
sys.exit(verdicts(("TensorBoard's share of drop95", shares["mask_ppo"], "<=", 0.02)))

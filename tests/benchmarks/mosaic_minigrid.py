"""MOSAIC's MiniGrid experiment, with sharing and alone, beside its authors' figures.

    python tests/benchmarks/mosaic_minigrid.py [SCENARIO [RUNS]]

As in the authors' five runs, each run has its own layouts: 840 to 846, then 940 to 946, and so on.

With AVX2, `mosaic_9x9` gave these mean training returns, and in brackets these sums of final returns:

    Layouts from    840           940          1040          1140          1240
    With sharing    0.662 (10.5)  0.547 (8.6)  0.634 (10.5)  0.753 (12.5)  0.762 (12.2)
    Alone           0.575 (9.6)   0.382 (7.7)  0.605 (10.5)  0.701 (11.5)  0.678 (11.5)

The authors' logs do not name their grids, so those were inferred. An episode of n steps pays 1 − 0.9 n / L,
where L is 484 on an 11×11 grid and 324 on a 9×9 one. In their first run with sharing, the seven grids with
walls end at 15, 22, 16, 14, 14, 14 and 14 steps. S9N1, S9N2 and S9N3 in turn, with the same layout seeds,
allow 15, 20, 16, 14, 14, 14 and 14.
"""

import sys
import time

import numpy as np

import l2d2c_sim as l2

# Each arm's changes, and the authors' mean training return and sum of final returns.
ARMS = {
    "alone": ({"network.query_drop": 1, "protocol.embedding": "mean"}, (0.565, 10.7)),
    "sharing": ({}, (0.685, 11.6)),
}


def main(scenario="mosaic_9x9", runs=5):
    found = {arm: [] for arm in ARMS}
    for run in range(int(runs)):
        layouts = {f"tasks.envs.{task}.layout_seed": 840 + 100 * run + task // 2 for task in range(14)}
        for arm, (changes, _) in ARMS.items():
            began = time.process_time()
            training = l2.run(scenario, changes | layouts | {"seed": run + 1}, workers=1).training
            returns = training.groupby("task")["mean_return"]
            found[arm].append((returns.mean().mean(), returns.last().sum()))
            figures = f"{found[arm][-1][0]:.3f} {found[arm][-1][1]:.1f} {returns.mean().round(2).tolist()}"
            print(f"run {run + 1}, {arm}: {figures} in {time.process_time() - began:.0f} s", flush=True)
    for arm, (_, theirs) in ARMS.items():
        mean, final = np.mean(found[arm], axis=0)
        print(
            f"{arm}: mean return {mean:.3f} (theirs {theirs[0]}), final sum {final:.1f} (theirs {theirs[1]})"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

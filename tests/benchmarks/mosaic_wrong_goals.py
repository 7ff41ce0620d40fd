"""Why MOSAIC fails on the paper's tasks: an oracle, which knows every task, withholds some of the matches.

python tests/benchmarks/mosaic_wrong_goals.py [SEEDS]
"""

import sys
from collections import defaultdict

import numpy as np

import l2d2c_sim as l2
from l2d2c_sim.plugins import Mosaic

SCENARIO = {
    "tasks": {"count": 8},
    "agents": {"count": 8},
    "curriculum": {"slots": 6, "steps_per_slot": 25_600},
    "evaluation": {"every": "600 s"},
}
SAME, RIVAL, UNRELATED = "the same task", "another goal of the same tree", "another tree"


def with_oracle(withheld, similarities):
    tasks = {}  # This holds the task behind each key that was sought.

    class Oracle(Mosaic.Catalogue):
        def claim(self, task):
            claim = super().claim(task)
            tasks[claim.key] = task
            return claim

        def answer(self, query):
            if (reply := super().answer(query)) is None:
                return None
            (match,) = reply.matches
            ours, theirs = tasks[match.key], tasks[query.key]
            trees = {self.standing.place.scenario.tasks.goal_of(task).image_seed for task in (ours, theirs)}
            relation = SAME if ours == theirs else RIVAL if len(trees) == 1 else UNRELATED
            similarities[relation].append(match.similarity)
            return None if relation == withheld else reply

    class Guided(Mosaic):
        Catalogue = Oracle

    return {"protocol": {"kind": Guided, "round": 4, "reply_window": "2 s"}}


def main(seeds=5):
    for withheld in None, RIVAL, SAME:
        similarities = defaultdict(list)
        runs = (l2.run(SCENARIO, with_oracle(withheld, similarities), seed=1 + n) for n in range(int(seeds)))
        returns = np.array([run.summary["mean_training_return"] for run in runs])
        print(f"Withheld: {withheld or 'nothing'}. Return {returns.mean():.3f}, by seed {returns.round(3)}")
        for relation, found in similarities.items():
            passing = sum(each >= 0.5 for each in found)
            print(f"  {relation}: mean cosine {np.mean(found):.2f}, {passing:,} of {len(found):,} pass")


if __name__ == "__main__":
    main(*sys.argv[1:])

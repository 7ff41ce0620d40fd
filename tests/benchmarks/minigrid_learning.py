"""MiniGrid from scratch, five seeds a task, and what the trained masks earn in the real environment."""

import runpy
import sys
import tempfile
from pathlib import Path
from statistics import fmean, median

from measuring import verdicts

import l2d2c_sim as l2

EPISODES = 50


def real_return(policy, env) -> float:
    observation = env.reset()[0]
    while True:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        if terminated or truncated:
            return reward


grids = runpy.run_path(str(Path(__file__).parents[1] / "tasks" / "test_grids.py"))
checks = []
for task in range(3):
    goals, timeouts = grids["replay"](grids["make_suite"](grids["MiniGridTasks"]()), task, 100_000)
    print(
        f"task {task}: the table agrees on 100,000 random steps, with {goals} goals and {timeouts} time-outs"
    )
    passed, gaps = [], []
    for seed in range(1, 6):
        changes = {"agents.count": 1, "curriculum": {"slots": 1, "per_agent": {0: [task]}}}
        with tempfile.TemporaryDirectory() as folder:
            run = l2.run(
                "minigrid",
                changes | {"evaluation": {"every": "1 h", "episodes": 1000}},
                seed=seed,
                out=folder,
            )
            above = run.training["mean_return"].rolling(10).mean() > 0.8
            policy = l2.load_policy(folder, task)
        passed.append(int(above.idxmax()) + 1 if above.any() else float("inf"))
        env = policy.make_env()
        gaps.append(fmean(real_return(policy, env) for _ in range(EPISODES)) - run.summary["final_icr"])
    print(
        f"task {task} (mask_ppo): above 0.8 at iterations {passed};",
        f"real less recorded {[round(gap, 3) for gap in gaps]}",
    )
    checks += [
        (f"task {task}: median iteration", median(passed), "<=", 200),
        (f"task {task}: median gap", median(map(abs, gaps)), "<=", 0.02),
    ]
sys.exit(verdicts(*checks))

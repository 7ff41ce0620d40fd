"""How much of a teacher's gain over the floor a student half as wide reaches, and in how many steps.

python tests/benchmarks/distillation.py [Pendulum-v1 | Hopper-v5] [SEEDS] [ITERATIONS]
"""

import sys
from statistics import fmean

from l2d2c_sim.core.jobs import DISTIL, Handle, Job
from l2d2c_sim.learning.learner import make_learner, perform
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.scenario.loading import read_layers

EPISODES = 50
# The teacher's steps, and its settings as in returns.py.
TEACHERS = {"Pendulum-v1": (102_400, {"discount": 0.9, "learning_rate": 1e-3}), "Hopper-v5": (307_200, {})}


def measure(task, seed, iterations):
    steps, settings = TEACHERS[task]
    scenario = {
        "tasks": {"suite": "gymnasium", "envs": task},
        "learner": settings,
        "agents": {"count": 2, "per_agent": {1: {"learner": {"hidden": [32, 32]}}}},
        "curriculum": {"steps_per_slot": steps},
    }
    plan = make_plan(read_layers(scenario))
    learner, teacher, state = make_learner(plan.scenario, "cpu"), None, None
    for number in range(plan.timetable.per_slot):
        seeds = {"seed": 1000 * seed + number, "mask_seed": seed}
        outcome = perform(learner, Job(agent=0, number=number, task=0, mask=teacher, state=state, **seeds))
        teacher, state = outcome.as_mask(Handle(0, number)), outcome.state
    _, trial = learner.of(0).play(teacher.payload, 0, 5, seed)
    lesson = {"inputs": (teacher, iterations), "operation": DISTIL, "seed": seed, "mask_seed": seed}
    student = perform(learner, Job(agent=1, number=0, task=0, mask=None, state=None, **lesson))
    theirs = learner.of(0).evaluate(teacher.payload, 0, EPISODES, 0)
    own = learner.of(1).evaluate(student.payload, 0, EPISODES, 0)
    gain, taken = (own - plan.floors[0]) / (theirs - plan.floors[0]), trial + student.extra_steps
    print(
        f"seed {seed}: teacher {theirs:.0f}, student {own:.0f}, {gain:.1%}, {taken / steps:.1%} of the steps"
    )
    return gain


if __name__ == "__main__":
    name = sys.argv[1] if len(sys.argv) > 1 else "Pendulum-v1"
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 5
    iterations = int(sys.argv[3]) if len(sys.argv) > 3 else 1
    print(f"mean {fmean(measure(name, seed, iterations) for seed in range(1, count + 1)):.1%}")

"""Code beside a scenario that imports other code beside it."""

import shutil
from pathlib import Path

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.scenario.documents import to_yaml

FILES = {
    "pace.py": "PACE = 0.25\n",
    "unused.py": "raise ImportError\n",
    "random.py": "raise ImportError\n",
    "steps.py": "def step(level):\n    from pace import PACE\n    return level + PACE\n",
    "mine.py": """
import random
from kit import START
from l2d2c_sim.plugins import Code, CustomLearner, Outcome, Settings

class Mine(CustomLearner):
    class Settings(Settings):
        rule: Code
        remark: str = ""

    def holds_the_gil(self):
        return True

    def train(self, jobs):
        assert self.settings.remark == "steps:step"
        levels = [self.settings.rule.load()(job.mask.payload if job.mask else START) for job in jobs]
        return [Outcome(level, level, None) for level in levels]

    evaluate = lambda self, payload, *how: payload
    encode = lambda self, payload, encoding: f"{payload:8}".encode()
    decode = lambda self, data, encoding: float(data)
    size = lambda self, encoding: 8
""",
    "kit/__init__.py": "START = float(open(__file__.replace('__init__.py', 'start.txt')).read())\n",
    "kit/start.txt": "1",
    "kit/nobody.py": "NOBODY = []\n",
    "kit/asking.py": """
import mine
from l2d2c_sim.plugins import Discovery
from .nobody import NOBODY

class Shy(Discovery):
    def targets(self, query):
        return NOBODY
""",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = small.settings(2, 2)
    settings["learner"] = {"kind": "mine:Mine", "rule": "steps:step", "remark": "steps:step"}
    settings["protocol"]["discovery"] = "kit.asking:Shy"
    write(tmp_path / "project", FILES | {"s.yaml": to_yaml(settings)})
    return "project/s.yaml"


def returns(run):
    return run.training.query("agent == 0")["mean_return"].tolist()


def test_the_runs_folder_keeps_what_is_imported_and_repeats_the_run_alone(scenario):
    first = l2.run(scenario, out="first")
    assert (returns(first), first.summary["discovery"]) == ([1.25, 1.5], "kit.asking:Shy")
    kept = Path("first/input-code-0")
    names = {path.relative_to(kept).as_posix() for path in kept.rglob("*.*")}
    assert names == FILES.keys() - {"unused.py", "random.py"}
    write(Path("project"), {"pace.py": "PACE = 0.50\n"})
    edited = l2.run(scenario, out="edited")
    assert returns(edited) == [1.5, 2.0]
    assert "input-code-0/pace.py" in str(l2.diff(first, edited))
    with pytest.raises(l2.BadInput, match=r"pace\.py"):
        l2.run(scenario, out="first", resume=True)
    shutil.rmtree("project")
    assert not l2.diff(first, l2.run("first/scenario.yaml", out="edited", force=True))


def test_an_edit_does_not_change_a_run_that_is_under_way(scenario):
    def edit(part):
        write(Path("project"), {"steps.py": "def step(level):\n    return 9\n"})

    assert returns(l2.run(scenario, progress=edit)) == [1.25, 1.5]
    assert returns(l2.run(scenario)) == [9, 9]


def test_a_file_that_is_both_named_and_imported_is_one_module(tmp_path):
    first = "from l2d2c_sim.plugins import L2D2C\nclass First(L2D2C): pass\n"
    second = """
import first_one
from l2d2c_sim.plugins import Broadcast
from l2d2c_sim.scenario.plugins import class_of

class Second(Broadcast):
    def targets(self, query):
        assert class_of(self.settings) is first_one.First
        return [0]
"""
    write(tmp_path, {"first_one.py": first, "second_one.py": second})
    names = {"kind": f"{tmp_path}/first_one.py:First", "discovery": f"{tmp_path}/second_one.py:Second"}
    assert small.run({"protocol": names}).summary["adoptions"]


@pytest.mark.slow
def test_environments_wrappers_and_networks_are_kept_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "worlds/__init__.py": "import gymnasium as g\ng.register('K-v0', 'poles:Pole', max_episode_steps=4)",
        "poles.py": "from gymnasium.envs.classic_control import CartPoleEnv as Pole",
        "sizes.py": "PAY, WIDTH = 3.0, 5",
        "pay.py": "import gymnasium, sizes\n"
        "def paying(env): return gymnasium.wrappers.TransformReward(env, lambda reward: sizes.PAY)",
        "nets.py": "import sizes, torch\ndef body(box): return torch.nn.Linear(box.shape[0], sizes.WIDTH)",
    }
    write(tmp_path, files)
    settings = {
        "tasks": {"suite": "gymnasium", "envs": [{"id": "worlds:K-v0", "wrappers": "pay:paying"}]},
        "agents": {"count": 1},
        "curriculum": {"slots": 1, "steps_per_slot": 64},
        "learner": {"network": "nets:body", "rollout": 16, "minibatches": 2},
    }
    assert l2.run(settings, out="run").summary["final_icr"] == 12
    assert all(Path("run/input-code-0", name).is_file() for name in files)
    for name in files:
        Path(name).unlink()
    policy = l2.load_policy("run", 0)
    env = policy.make_env()
    assert env.step(policy(env.reset(seed=0)[0]))[1] == 3


@pytest.mark.slow
def test_it_works_on_workers_live_and_in_a_study(scenario):
    on_workers = l2.run(scenario, workers=2)
    assert returns(on_workers) == [1.25, 1.5] and "one core" not in str(on_workers.summary["warnings"])
    assert returns(l2.run(scenario, backend="live", speed=50)) == [1.25, 1.5]
    for pace, final in (0.25, 1.5), (1, 3):
        write(Path("project"), {"pace.py": f"PACE = {pace}\n"})
        study = l2.study({"scenario": scenario}, out="out", seeds=[1, 2], workers=1, resume=True, warn=str)
        assert not study.problems
        assert [returns(l2.load(Path("out", run)))[-1] for run in study.results["run"]] == [final] * 2

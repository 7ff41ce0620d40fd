"""What a scenario says of an environment reaches it as it was meant."""

from pathlib import Path

import pytest

import l2d2c_sim as l2
from l2d2c_sim.cli.options import parse_settings
from l2d2c_sim.scenario.documents import parse_value, to_yaml

WRAPPERS = """
import gymnasium

def plus(env, amount):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward + amount)

def doubled(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)
"""
WRAPPED = """
learner: scripted
agents: {count: 1}
curriculum: {slots: 1}
tasks:
  suite: gymnasium
  envs:
    - id: Acrobot-v1
      kwargs: {max_episode_steps: 3}
      wrappers: [{id: "mine:plus", kwargs: {amount: 5}}, "mine:doubled"]
"""


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *((word, False) for word in ("no", "No", "OFF", "false")),
        *((word, True) for word in ("yes", "on")),
        *((word, None) for word in ("None", "null")),
        ("'no'", "no"),
        ('"off"', "off"),
        ("none", "none"),
        ("[no, {deep: yes}]", [False, {"deep": True}]),
    ],
)
def test_under_kwargs_a_word_for_true_or_false_is_no_text_unless_it_is_quoted(written, meant):
    read = parse_value(f"{{envs: [{{kwargs: {{key: {written}}}}}], name: no}}", "a test")
    assert read == {"envs": [{"kwargs": {"key": meant}}], "name": "no"}
    assert parse_value(to_yaml(read), "a test") == read
    assert parse_settings([f"tasks.envs.0.kwargs.key={written}"]) == [{"tasks.envs.0.kwargs.key": meant}]


def test_wrappers_apply_in_order_and_travel_with_the_runs_folder(tmp_path):
    Path(tmp_path / "mine.py").write_text(WRAPPERS)
    Path(tmp_path / "wrapped.yaml").write_text(WRAPPED)
    # Each of the three steps pays (−1 + 5) × 2.
    assert l2.run(tmp_path / "wrapped.yaml", out=tmp_path / "run").summary["floors"] == [24]
    Path(tmp_path / "mine.py").unlink()
    assert l2.run(tmp_path / "run" / "scenario.yaml").summary["floors"] == [24]

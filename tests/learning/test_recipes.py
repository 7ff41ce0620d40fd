"""The learner's defaults, which follow the tasks' spaces."""

import gymnasium
import numpy as np
import pytest

import l2d2c_sim as l2
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.plugins import MaskPPO
from l2d2c_sim.scenario.learners import PAPERS_NETWORK
from l2d2c_sim.scenario.loading import read_layers, settings_of


def pictured():
    space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make("CartPole-v1"), lambda state: np.full((8, 8, 3), 255 * (state[2] > 0), np.uint8), space
    )


def planned(env="Pendulum-v1", **changes):
    return make_plan(read_layers({"tasks": {"suite": "gymnasium", "envs": [env]}} | changes))


def learner_of(env="Pendulum-v1", **changes):
    return planned(env, **changes).scenario.learner.model_dump()


def test_the_spaces_choose():
    continuous, discrete, pictures = map(learner_of, ("Pendulum-v1", "CartPole-v1", pictured))
    assert continuous.items() >= {"mask": "continuous", "deviation": "free", "network": "mlp"}.items()
    assert discrete.items() >= {"deviation": "head", "network": "mlp"}.items()
    assert pictures["network"] == "conv"
    assert make_plan(read_layers("quick")).scenario.learner.model_dump().items() >= PAPERS_NETWORK.items()


def test_a_written_key_changes_nothing_else():
    assert learner_of(learner={"mask": "binary"}) == learner_of() | {"mask": "binary"}


def test_the_baselines_get_the_same_network():
    ours, theirs = learner_of(), learner_of(learner="ppo")
    assert all(ours[key] == theirs[key] for key in theirs if key != "kind")
    assert learner_of(learner="impala")["hidden"] == ours["hidden"]


def test_a_subclass_keeps_its_own_defaults():
    class Hasty(MaskPPO):
        class Settings(MaskPPO.Settings):
            learning_rate: float = 0.5

    assert learner_of(learner={"kind": Hasty})["learning_rate"] == 0.5


@pytest.mark.parametrize("asked", [{"learner": {"engine": "fused"}}, {"protocol": {"mask_encoding": "bits"}}])
def test_what_only_the_papers_learner_has_brings_its_defaults(asked):
    plan = planned(**asked)
    assert (plan.engine, plan.scenario.learner.hidden, plan.scenario.learner.rollout) == (
        "fused",
        [200] * 3,
        128,
    )


def test_encodings_are_compared_on_one_learner_or_a_warning_says_how():
    bits = {"protocol": {"mask_encoding": "bits"}}
    assert "learner.mask: binary" in planned(**bits).learner_warnings[0]
    binary = planned(learner={"mask": "binary"}, **bits)
    assert binary.scenario.learner.model_dump() == learner_of(learner={"mask": "binary"})
    assert not binary.learner_warnings


def test_settings_that_were_saved_without_a_mask_stay_the_papers():
    saved = settings_of(planned(learner={"engine": "fused"}).scenario)
    saved["learner"] = {key: saved["learner"][key] for key in saved["learner"].keys() - PAPERS_NETWORK.keys()}
    saved["learner"]["engine"] = "auto"
    assert make_plan(read_layers(saved)).engine == "fused"


@pytest.mark.parametrize(
    ("steps", "written", "shape"),
    [
        (307_200, {}, (8, 256, 16)),
        (300_000, {}, (8, 250, 16)),
        (512, {}, (8, 64, 4)),
        (2560, {"rollout": 128}, (10, 128, 10)),
        (2560, {"rollout": 128, "envs": 4, "minibatches": 2}, (4, 128, 2)),
    ],
)
def test_an_iteration_that_is_not_written_fits_the_slot(steps, written, shape):
    learner = learner_of(curriculum={"steps_per_slot": steps}, learner=written)
    assert (learner["envs"], learner["rollout"], learner["minibatches"]) == shape


def test_a_slot_that_nothing_sensible_divides_is_refused():
    with pytest.raises(l2.BadInput, match="no whole number of iterations"):
        planned(curriculum={"steps_per_slot": 100_003})

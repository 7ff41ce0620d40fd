"""The rule that gives a task's scaling, and the one that gives its actions."""

import numpy as np
import pytest
from tasks.toy_tasks import toy

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.learning.ppo.scaling import Scaler
from l2d2c_sim.learning.ppo.targets import advantages_and_returns
from l2d2c_sim.scenario.tasks import GymnasiumTasks, Scaling
from l2d2c_sim.tasks.actions import ActionSpace
from l2d2c_sim.tasks.floors import with_floors
from l2d2c_sim.tasks.measuring import ObservationPart, Tally, as_runs, centres_and_spreads


def tally_of(rows, low=-np.inf, high=np.inf, rewards=None, is_picture=False):
    """Each step is an episode."""
    rows = np.array(rows, float).reshape(len(rows), -1)
    size = rows.shape[1]
    tally = Tally(
        [ObservationPart(size, (np.full(size, low, float), np.full(size, high, float)), is_picture)]
    )
    for row, reward in zip(rows, rewards or [0] * len(rows), strict=True):
        tally.add(row, reward, True, True)
    return tally


def scaling_of(*arguments, **options):
    tally = tally_of(*arguments, **options)
    return Scaling(inputs=as_runs(centres_and_spreads([tally.inputs()]), False), **tally.rewards())


def scalings(*envs, **settings):
    return [env.scaling for env in with_floors(GymnasiumTasks(envs=list(envs), **settings), scaled=True).envs]


def pairs(scaling):
    return [(run.centre, run.spread, run.count) for run in scaling.inputs]


@pytest.mark.parametrize(
    ("rows", "bounds", "centre", "spread"),
    [
        ([399, 401], (), 400, 1),
        ([399, 401], (380, 420), 400, 2),
        ([399, 401], (0, 1e6), 400, 4),
        ([399, 401], (-3.4e38, 3.4e38), 400, 1),
        ([0] * 999 + [8], (), 0.01, 2),
        ([7, 7], (), 7, 1),
        ([0.3, 0.1 + 0.2], (), 0.3, 1),
        ([399, 401], (0, 100), 400, 1),
        ([1.7e9, 1.7e9 + 1], (), 1.7e9 + 0.5, 0.5),
        ([0, 0], (0, 255), 0, 128),
    ],
)
def test_an_inputs_scale_has_known_answers(rows, bounds, centre, spread):
    (run,) = scaling_of(rows, *bounds).inputs
    assert (run.centre, run.spread) == (centre, spread)


def test_an_input_that_never_varied_is_not_magnified_and_none_is_ever_extreme():
    scaler = Scaler(scaling_of([[0, -1e-6], [0, 1e-6]]))
    assert scaler.inputs(np.array([[2.0, 5.0]])).tolist() == [[2, 10, 1]]


def test_soft_tails_keep_apart_what_lies_far_beyond_random_play():
    far = np.array([[-40.0], [2.0], [12.0], [40.0]])
    assert Scaler(Scaling(inputs=[{}])).inputs(far)[:, 0].tolist() == [-10, 2, 10, 10]
    soft = Scaler(Scaling(inputs=[{}], tails="soft")).inputs(far)[:, 0]
    assert soft == pytest.approx([-7.304, 2, 5.893, 7.304], abs=1e-3)


def test_measured_inputs_have_soft_tails_and_stated_ones_are_cut_off():
    stated = toy("Cue") | {"scaling": {"inputs": [{"spread": 2}]}}
    assert [scaling.tails for scaling in scalings(toy("Cue"), stated)] == ["soft", None]


def test_an_input_that_is_only_nudged_is_scaled_like_the_others_and_a_small_lively_one_is_magnified():
    rows = [
        [0.2 * (-1) ** step, 0.2 * (-1) ** step, 1e-4 * (step == 0), 1e-4 * (-1) ** step]
        for step in range(1000)
    ]
    assert [run.spread for run in scaling_of(rows).inputs] == [0.2, 1e-4]


def test_all_tasks_share_their_inputs_scaling_unless_each_is_to_have_its_own():
    envs = toy("Cue", offset=0, step=6), toy("Cue", offset=8, step=6, pay=100)
    one, other = scalings(*envs)
    # The cue is a fair coin, so each task's deviation is 3, and their means lie 4 from the middle.
    assert one.inputs == other.inputs
    assert pairs(one)[0] == pytest.approx((7, 5, 1), abs=0.4)
    assert (one.reward, other.reward) == (1, 100)
    own = [pairs(scaling)[0] for scaling in scalings(*envs, scale="per_task")]
    assert own == [pytest.approx((3, 3, 1), abs=0.4), pytest.approx((11, 3, 1), abs=0.4)]


def test_an_input_that_is_constant_in_one_task_is_scaled_as_it_varies_in_another():
    still, _ = scalings(toy("Cue", step=0), toy("Cue", step=0.01))
    assert still.inputs[0].spread < 0.01


def test_a_picture_runs_from_0_to_1():
    assert pairs(scaling_of([[0] * 49 + [10], [2] * 50], 0, 255, is_picture=True)) == [(0, 10, 50)]


def test_the_numbers_of_a_large_box_share_one_scale():
    (run,) = scaling_of([[0] * 300 + [200] * 300, [200] * 300 + [0] * 300], 0, 255).inputs
    assert (run.centre, run.spread, run.count) == (100, 100, 600)


@pytest.mark.parametrize(
    ("rewards", "scale"), [([0, 0], 1), ([-1e-9, -1e-9], 1), ([500, 500], 500), ([0] * 99 + [1e-3], 1e-3)]
)
def test_a_reward_is_magnified_only_if_it_varied_and_a_rare_one_is_not_huge(rewards, scale):
    assert scaling_of([0] * len(rewards), rewards=rewards).reward == scale


def test_scaled_rewards_only_rescale_the_advantages():
    random = np.random.default_rng(0)
    rewards, values = random.normal(size=(2, 30)), random.normal(size=(2, 31))
    ended = random.random((2, 30)) < 0.2
    terminated = ended & (random.random((2, 30)) < 0.5)
    scaled = Scaler(Scaling(reward=4, mean_reward=1.1, termination=0.5)).rewards(rewards, terminated, 0.9)

    def advantages(rewards, values):
        own, following = (np.array(each, np.float32) for each in (values[:, :-1], values[:, 1:]))
        return advantages_and_returns(rewards, own, following, terminated, ended, 0.9, 0.8)[0]

    # Random play is worth 1.1 / (1 − 0.9 × 0.5) = 2.
    np.testing.assert_allclose(
        4 * advantages(scaled, (values - 2) / 4), advantages(rewards, values), atol=1e-5
    )


def test_every_machine_measures_the_same_scaling():
    (env,) = with_floors(GymnasiumTasks(envs="CartPole-v1"), scaled=True).envs
    assert [(run.centre, run.spread) for run in env.scaling.inputs] == [
        (-0.002, 0.48),
        (-0.063, 0.635),
        (0.0062, 0.0932),
        (0.09, 0.806),
    ]


def test_scalings_too_long_to_save_are_refused(monkeypatch):
    monkeypatch.setattr("l2d2c_sim.tasks.floors.MAX_SCALING_ROWS", 7)
    with pytest.raises(BadInput, match="over 7 rows together"):
        with_floors(GymnasiumTasks(envs=["CartPole-v1"] * 2), scaled=True)


def test_a_continuous_action_is_scaled_to_its_box_and_clipped():
    box = ActionSpace(True, [10, 0, -np.inf, -np.inf], [20, np.inf, 3, np.inf], "float32")
    for actions in (box, ActionSpace(**box.saved())):
        assert [actions.action([each] * 4).tolist() for each in (-3, 0, 0.5, 3)] == [
            [10, 0, -1, -3],
            [15, 1, 2, 0],
            [17.5, 1.5, 2.5, 0.5],
            [20, 4, 3, 3],
        ]
    assert ActionSpace(True, [0], [9], "uint8").action([0.3]).tolist() == [6]

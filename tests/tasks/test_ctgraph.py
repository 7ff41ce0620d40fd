import warnings
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from l2d2c_sim.tasks.ctgraph import CTGraph
from l2d2c_sim.tasks.images import draw_images

PUBLISHED = Path(__file__).parents[3] / "shared" / "reference" / "ctgraph_images.csv"


def play(env, actions):
    env.reset(seed=0)
    log = []
    for action in actions:
        _, reward, terminated, truncated, _ = env.step(action)
        log.append((env.state, reward, "terminated" if terminated else "truncated" if truncated else ""))
    return log


@pytest.mark.parametrize(
    ("depth", "branching", "wait"), [(1, 2, 0), (2, 2, 0), (3, 3, 0.5), (12, 2, 0.999), (2, 64, 0.1)]
)
def test_passes_gymnasiums_checks(depth, branching, wait):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(CTGraph(depth, branching, wait, leaf=branching**depth - 1), skip_render_check=True)


def test_a_frame_shows_what_the_agent_sees():
    env = CTGraph(render_mode="rgb_array")
    env.reset(seed=0)
    seen, frame = env.step(0)[0], env.render()
    assert (frame.shape, frame.dtype) == ((240, 240, 3), np.uint8)
    assert frame[::20, ::20, 1] / 255 == pytest.approx(seen, abs=0.002)


def test_a_perfect_episode_has_seven_steps():
    assert play(CTGraph(leaf=2), [2, 0, 2, 0, 1, 0, 1]) == [
        (2, 0, ""),
        (9, 0, ""),
        (4, 0, ""),
        (11, 0, ""),
        (7, 0, ""),
        (14, 1, ""),
        (0, 0, "terminated"),
    ]


@pytest.mark.parametrize("actions", [[0, 1], [0, 2], [1, 0, 0], [0, 0, 1, 0, 1, 1]])
def test_a_wrong_action_fails(actions):
    assert play(CTGraph(), actions)[-1] == (1, 0, "terminated")


def test_only_the_goal_pays_and_leaves_are_numbered_by_their_branches():
    for leaf in range(9):
        env = CTGraph(branching=3, leaf=leaf)
        paths = [[0, 0, first, 0, second, 0, 0] for first in (1, 2, 3) for second in (1, 2, 3)]
        assert [sum(step[1] for step in play(env, path)) for path in paths] == list(np.eye(9)[leaf])


def test_waiting_stays_with_its_probability():
    env = CTGraph(wait_probability=0.8)
    env.reset(seed=1)
    stays = 0
    for _ in range(2000):
        env.reset()
        env.step(0)
        env.step(0)
        stays += env.state == 2
    assert stays / 2000 == pytest.approx(0.8, abs=0.03)


def test_a_step_limit_truncates_unless_the_episode_ends_anyway():
    assert play(CTGraph(step_limit=2), [0, 0])[-1] == (9, 0, "truncated")
    assert play(CTGraph(step_limit=2), [0, 1])[-1] == (1, 0, "terminated")


def test_only_the_goal_is_marked():
    env = CTGraph(image_seed=3, leaf=1)
    expected = draw_images(3, 16).copy()
    expected[13, 3:9, 3:9] = 254
    assert np.allclose([env.observation(state) for state in range(16)], expected / 255)


@pytest.mark.parametrize(
    "wrong", [{"depth": 0}, {"branching": 1}, {"wait_probability": 1}, {"leaf": 4}, {"step_limit": 0}]
)
def test_impossible_graphs_are_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        CTGraph(**wrong)


def test_an_unknown_action_is_refused():
    with pytest.raises(ValueError, match="actions are 0 to 2"):
        play(CTGraph(), [3])


def test_images_are_scipys_rotations():
    from scipy.ndimage import rotate

    stream = np.random.RandomState(7)
    for image in draw_images(7, 100):
        pattern = np.kron(stream.randint(0, 3, 16).reshape(4, 4), np.full((3, 3), 127.0))
        turned = rotate(pattern, stream.randint(0, 359), reshape=False, order=1, mode="grid-constant")
        assert np.abs(image - turned).max() < 1.001


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published images are not here")
def test_images_are_the_published_ones():
    rows = np.loadtxt(PUBLISHED, delimiter=",", skiprows=1, dtype=int)
    assert len(rows) == 64
    for seed, index, *pixels in rows:
        assert np.abs(draw_images(seed, 16)[index].ravel() - np.array(pixels)).max() <= 1

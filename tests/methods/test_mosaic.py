"""MOSAIC, with small real learners. Agents 0 and 1 have tasks of one image set, and 2 and 3 of another."""

import json

import numpy as np
import pytest

import l2d2c_sim as l2
from l2d2c_sim.methods.mosaic.embedding import REFERENCE_POINTS, _reference, cosine, draw_samples, wasserstein
from l2d2c_sim.plugins import Rollout

BASE = {
    "tasks": {"depth": [1, 2], "image_seeds": [1, 2], "paths": {1: [0, 1], 2: [1, 0]}},
    "agents": {"count": 4, "jitter": 0, "per_agent": {agent: {"start": 0} for agent in range(4)}},
    "curriculum": {"order": "by_agent", "slots": 1, "steps_per_slot": 4 * 512},
    "learner": {"hidden": [16], "rollout": 512, "envs": 1, "minibatches": 4},
    "protocol": {"kind": "mosaic", "round": 2, "reply_window": "2 s"},
}


def run(changes=None, **options):
    result = l2.run(BASE, changes, **options)
    assert not result.broken
    return result


def fetches(result):
    rows = result.messages.query("kind == 'MASK' and outcome == 'delivered'")
    return set(zip(rows["receiver"], rows["sender"], strict=True))


def test_the_embedding_is_the_transported_mean_less_the_reference():
    reference = _reference(3, 6)
    moved = np.repeat(reference + 0.25, 2, axis=0)[::-1]
    assert wasserstein(moved, 3) == pytest.approx(np.full(300, 0.25 / np.sqrt(REFERENCE_POINTS)))


def test_samples_are_recent_and_standardised():
    steps = np.arange(400.0)[None]
    samples = draw_samples(Rollout(steps[..., None], np.ones((1, 400), int), steps, steps > 0), 3, seed=1)
    assert samples.shape == (128, 5) and samples[:, 4].min() >= 250
    assert (samples[:, 0].mean(), samples[:, 0].std()) == pytest.approx((0, 1))
    assert (samples[:, 1:4] == [0, 1, 0]).all()


@pytest.mark.parametrize("other", [[np.nan, 1], [0, 0], [1, 1, 1]])
def test_a_peers_bad_embedding_is_like_nothing(other):
    assert cosine(np.ones(2), np.array(other)) == -1


@pytest.mark.parametrize(
    "driver", [{}, pytest.param({"backend": "live", "speed": 4}, marks=pytest.mark.slow)]
)
def test_only_similar_and_better_masks_are_fetched_and_no_message_names_a_task(driver):
    result = run({"curriculum.steps_per_slot": 6 * 512}, **driver)
    assert fetches(result) == {(1, 0), (3, 2)}
    assert result.messages["task"].isna().all()
    assert set(result.messages.query("kind == 'SEEK'")["bytes"]) == {29_600 + 21}
    assert set(result.compositions.query("agent == 1")["source"].dropna()) == {0}


def test_the_numbers_of_the_tasks_decide_nothing():
    renumbered = run({"tasks.image_seeds": [2, 1], "curriculum.per_agent": {0: [2], 1: [3], 2: [0], 3: [1]}})
    assert fetches(renumbered) == {(1, 0), (3, 2)}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"protocol.only_better": False}, {(1, 0), (0, 1), (3, 2), (2, 3)}),
        ({"protocol.discovery": "neighbours", "network.topology": "star"}, {(1, 0)}),
        ({"protocol.discovery": "gossip", "protocol.mask_encoding": "half"}, {(1, 0), (3, 2)}),
        ({"protocol.mask_encoding": "bits", "protocol.embedding": "mean"}, {(1, 0), (3, 2)}),
        ({"protocol.discovery": "hub", "protocol.hubs": [3], "protocol.embedding": "mean"}, {(1, 0), (3, 2)}),
        ({"network.query_drop": 1}, set()),
        ({"adversaries": {"agents": [2], "behaviour": "withhold"}}, {(1, 0)}),
    ],
)
def test_who_fetches_from_whom(changes, expected):
    assert fetches(run(changes)) == expected


def test_without_the_similarity_rule_all_are_fetched_unless_top_limits_them():
    anything = {"protocol.similarity": -1, "protocol.only_better": False}
    assert run(anything).summary["messages"]["MASK"]["sent"] == 2 * 4 * 3
    assert run(anything | {"protocol.top": 1, "protocol.round": 4}).summary["messages"]["MASK"]["sent"] == 4


SLOW_LINKS = [
    {"network.latency": "70 ms", "network.bandwidth": "2 Mbit/s"},
    {"network.latency": "60 ms"},
    {"network.uplink": "1 Mbit/s"},
]


@pytest.mark.parametrize("link", SLOW_LINKS)
def test_a_match_that_misses_the_window_is_fetched_all_the_same(link):
    usual_window = {"protocol.reply_window": "200 ms"}
    fast, slow = run(usual_window), run(usual_window | link)
    assert fast.summary["queries"]["late_replies"] == 0
    assert slow.summary["queries"]["late_replies"] >= 12
    assert fetches(slow) == fetches(fast) == {(1, 0), (3, 2)}
    assert 2 * slow.summary["messages"]["MASK"]["delivered"] >= fast.summary["messages"]["MASK"]["delivered"]
    assert set(slow.compositions.query("agent == 1")["source"].dropna()) == {0}


@pytest.mark.parametrize(
    "driver", [{}, pytest.param({"backend": "live", "speed": 4}, marks=pytest.mark.slow)]
)
def test_through_hubs_an_embedding_goes_to_one_peer_and_finds_the_masks_of_another_hub(driver):
    # Agents 0 and 2 have one hub, and 1 and 3 the other, so each pair of alike tasks is split.
    result = run({"protocol.discovery": "hub", "curriculum.steps_per_slot": 6 * 512}, **driver)
    assert fetches(result) == {(1, 0), (3, 2)}
    seeks = result.messages.query("kind == 'SEEK'")
    assert set(zip(seeks["sender"], seeks["receiver"], strict=True)) == {(2, 0), (3, 1)}


def test_verification_mixes_in_only_the_masks_that_do_better_on_the_agents_own_task():
    # Both tasks show the same images, and agent 0 has mastered the other goal before agent 1 starts.
    rivals = {"tasks": {"depth": 1, "image_seeds": None, "paths": None, "count": 2}, "learner.hidden": [64]}
    rivals |= {"learner.learning_rate": 1e-3, "curriculum.steps_per_slot": 12 * 512, "protocol.round": 12}
    rivals |= {"curriculum.per_agent": {2: [0], 3: [0]}, "agents.per_agent.3.start": "900 s", "until": "90 s"}
    rivals |= {"agents.per_agent.1.start": "70 s", "agents.per_agent.2.start": "70 s"}
    trusting, wary = run(rivals), run(rivals | {"protocol.verify.episodes": 20})
    assert {(1, 0), (2, 0)} <= fetches(trusting) & fetches(wary)

    def mixers(result):
        return set(result.compositions.query("source == 0")["agent"])

    assert (mixers(trusting), mixers(wary)) == ({1, 2}, {2})
    assert "reject agent 1 task 1 from 0" in " ".join(wary.log("reject"))


def test_late_matches_count_towards_top():
    anything = {"protocol.similarity": -1, "protocol.only_better": False, "protocol.round": 4}
    result = run(anything | {"protocol.top": 2, "protocol.reply_window": "1 ms"})
    assert result.summary["queries"]["late_replies"] == 4 * 3
    assert result.summary["messages"]["MASK"]["sent"] == 4 * 2


def test_a_mask_that_comes_after_its_request_expired_is_still_mixed_in():
    result = run({"protocol.transfer_timeout": "1 ms"})
    assert result.summary["queries"]["expired_requests"] > 0
    assert set(result.compositions.query("agent == 1")["source"].dropna()) == {0}


def test_the_cheap_embedding_has_its_own_size_and_threshold():
    result = run({"protocol.embedding": "mean"})
    assert set(result.messages.query("kind == 'SEEK'")["bytes"]) == {592 + 21}
    assert result.settings["protocol"]["similarity"] == 0.7


def test_the_own_weight_starts_by_the_return_and_the_peers_share_the_rest():
    still = {"learner.learning_rate": 1e-12, "protocol.similarity": -1, "protocol.only_better": False}
    result = run(still)
    own = result.training.query("agent == 0")["mean_return"].iloc[1]
    weights = json.loads(result.events.query("kind == 'compose' and agent == 0")["detail"].iloc[0])
    assert own > 0
    assert weights["policy"] == pytest.approx([0.5 + own / 2, *[(0.5 - own / 2) / 3] * 3], abs=1e-5)


def test_a_balanced_new_mask_starts_with_half_the_weight():
    alone = {
        "agents": {"count": 1},
        "curriculum": {"order": "sequential", "slots": 3, "steps_per_slot": 1280},
    }
    result = l2.run(alone, {"learner": {"hidden": [8], "new_mask": "balanced", "learning_rate": 1e-12}})
    assert result.compositions.query("task == 2 and layer == 'value'")["weight"].tolist() == [0.5, 0.25, 0.25]


@pytest.mark.slow
def test_explore_finds_nothing(cli, tmp_path):
    (tmp_path / "m.yaml").write_text(json.dumps(BASE))
    status, out, err = cli("explore m.yaml --schedules 12 --set curriculum.slots=2")
    assert status == 0, out + err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learner": {"kind": "scripted"}}, "needs real rollouts"),
        ({"protocol.margin": 0.2}, "no such setting"),
        ({"protocol.verify.pass_over": "1 min"}, "pass_over: unknown key"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(l2.BadInput, match=message):
        l2.run(BASE, changes)

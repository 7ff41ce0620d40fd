"""Curricula, speeds, the end of a run, evaluation, and the stand-in that these tests use."""

import pandas as pd
import pytest
import small

import l2d2c_sim as l2


def tasks_of(run, agent):
    return run.training[run.training["agent"] == agent]["task"].tolist()


def test_each_order_of_tasks():
    curriculum = {"order": "random", "per_agent": {0: "sequential", 1: "shuffled", 2: [3, 1]}}
    run = small.run({"tasks.count": 4, "curriculum": curriculum}, agents=4, iterations=40)
    assert tasks_of(run, 0) == [0, 1, 2, 3] * 10
    assert tasks_of(run, 2) == [3, 1] * 20
    shuffled, drawn = (
        [tuple(tasks_of(run, agent)[at : at + 4]) for at in range(0, 40, 4)] for agent in (1, 3)
    )
    assert all(set(lap) == {0, 1, 2, 3} for lap in shuffled)
    assert len(set(shuffled)) > 1
    assert any(len(set(lap)) < 4 for lap in drawn)


def test_a_slot_is_a_whole_number_of_iterations_with_queries_spread_over_them():
    changes = {"curriculum.steps_per_slot": 7 * 200, "protocol.queries_per_slot": 3}
    run = small.run(changes | {"learner.rollout": 100, "learner.envs": 2}, agents=2, iterations=2)
    assert run.training.query("agent == 0")["slot"].tolist() == [0] * 7 + [1] * 7
    assert run.messages.query("kind == 'IDQ' and sender == 0")["sent_s"].tolist() == [0, 20, 40, 70, 90, 110]


def test_an_agent_has_its_own_start_and_speed():
    run = small.run({"agents.per_agent.1": {"start": "3 s", "iteration_time": "20 s"}}, iterations=2)
    assert run.training.query("agent == 1")["time_s"].tolist() == [23, 43]


def test_agents_start_within_an_iteration_and_jitter_stays_in_its_bounds():
    table = small.run({"agents.per_agent": None, "agents.jitter": "20%"}, agents=10, iterations=20).training
    assert 2 < table.query("iteration == 0")["time_s"].agg(lambda ends: ends.max() - ends.min()) < 14
    lengths = table.groupby("agent")["time_s"].diff().dropna()
    assert 8 <= lengths.min() < 8.2
    assert 11.8 < lengths.max() <= 12


def test_until_counts_what_happens_at_that_time_and_nothing_later():
    summary = small.run({"until": "20 s"}).summary
    assert (summary["iterations"], summary["unfinished_agents"], summary["sim_time_s"]) == (6, 3, 20)


def test_a_run_may_end_before_any_iteration(tmp_path):
    summary = small.run({"until": "1 s"}, out=tmp_path).summary
    assert (summary["iterations"], summary["mean_training_return"], summary["final_icr"]) == (0, None, 0)


@pytest.mark.parametrize("topology", ["mesh", "ring", "star", "hubs", "grid", "sites", "sparse"])
@pytest.mark.parametrize("discovery", ["broadcast", "neighbours", "gossip", "hub"])
def test_one_agent_runs_and_sends_nothing(topology, discovery):
    summary = small.run({"network.topology": topology, "protocol.discovery": discovery}, agents=1).summary
    assert (summary["iterations"], summary["bytes_total"], summary["control_messages"]) == (4, 0, 0)


def test_a_script_repeats_its_last_value_and_an_adopted_performance_is_its_floor():
    run = small.run(
        agents=2, iterations=6, script={0: {0: [0.2, 0.6]}, 1: {0: [0.2, 0.2, 0.2, 0.3, 0.8, 0.1]}}
    )
    assert run.training.query("agent == 0")["mean_return"].tolist() == [0.2, 0.6, 0.6, 0.6, 0.6, 0.6]
    assert run.training.query("agent == 1")["mean_return"].tolist() == [0.2, 0.2, 0.2, 0.6, 0.8, 0.6]


def test_evaluators_take_the_best_claim_among_the_online_agents_that_they_watch():
    changes = {
        "protocol.queries_per_slot": 0,
        "curriculum.per_agent": {1: [0, 1]},
        "evaluation": {"every": "10 s", "watch": ["collective", 1, "each"]},
        "faults": [{"at": "25 s", "crash": [0]}],
    }
    run = small.run(changes, agents=2, iterations=3, script={0: {0: [0.8]}, 1: {0: [0.4], 1: [0.5]}})
    expected = {"collective": [0, 0.8, 1.3, 0.9], "1": [0, 0.4, 0.9, 0.9], "each": [0, 0.6, 0.85, 0.45]}
    assert run.icr.index.tolist() == [0, 10, 20, 30]
    for watch, icr in expected.items():
        assert run.icr[watch].tolist() == pytest.approx(icr)
        assert run.summary["icr"][watch] == pytest.approx(icr[-1])


def test_the_number_of_episodes_is_the_grain_of_a_real_evaluation():
    run = l2.run("quick", {"curriculum.slots": 1, "agents.count": 2, "evaluation.episodes": 2})
    assert set(run.evaluation["mean_return"]) == {0, 0.5, 1}


def test_queries_and_the_time_from_query_to_mask_are_measured():
    summary = small.run({"network.latency": "50 ms", "network.bandwidth": "1e6 Gbit/s"}, agents=2).summary
    assert summary["queries"] == {"asked": 8, "unanswered": 7, "late_replies": 0, "expired_requests": 0}
    assert summary["query_to_mask_s"] == pytest.approx({"count": 1, "median": 0.3, "p95": 0.3})


@pytest.mark.parametrize(
    ("changes", "weights", "bits"),
    [
        ({}, 109_600, 32),
        ({"protocol.mask_encoding": "half"}, 109_600, 16),
        ({"protocol.mask_encoding": "bits"}, 109_600, 1),
        ({"learner.hidden": [10]}, 144 * 10 + 10 * 4, 32),
    ],
)
def test_a_transfer_has_the_size_of_the_real_encoded_mask(changes, weights, bits):
    assert 0 < small.run(changes, agents=2).summary["bytes_masks"] - weights * bits / 8 < 50


@pytest.mark.parametrize("encoding", ["half", "bits"])
def test_a_lossy_encoding_is_really_applied(encoding):
    changes = {"curriculum.slots": 2, "agents.count": 2, "agents.per_agent": {1: {"start": "70 s"}}}
    changes |= {"curriculum": {"order": [0], "per_agent": None}}
    exact, lossy = (
        l2.run("quick", changes | {"protocol.mask_encoding": name}) for name in ("scores", encoding)
    )
    adoption = exact.events.query("kind == 'adopt'")["time_s"].min()
    before = exact.training["time_s"] <= adoption
    pd.testing.assert_frame_equal(exact.training[before], lossy.training[before])
    assert not exact.training.equals(lossy.training)


def test_counts_alone_give_the_same_totals():
    rows, counts = (small.run({"record.messages": kept, "network.loss": 0.3}) for kept in ("all", "counts"))
    assert "sender" not in counts.messages
    assert counts.summary["messages"] == rows.summary["messages"]
    assert counts.messages.groupby("outcome")["count"].sum().equals(rows.messages.groupby("outcome").size())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"network.latency": "150 ms"}, "reply_window is 0.2 s"),
        ({"network.uplink": "40 kbit/s"}, "transfer_timeout is 60 s"),
    ],
)
def test_what_would_silently_stop_sharing_is_warned_of(changes, words):
    assert words in small.run(changes).summary["warnings"][0]
    assert not small.run().summary["warnings"]

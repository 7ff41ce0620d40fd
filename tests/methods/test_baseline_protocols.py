"""The baselines in whole runs."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import l2d2c_sim as l2

KINDS = {
    "ppo": {"kind": "ppo"},
    "single head": {"kind": "ppo_ewc"},
    "multi head": {"kind": "ppo_ewc", "heads": "multi"},
    "dd_ppo": {"kind": "dd_ppo"},
    "impala": {"kind": "impala"},
}
WEIGHT_BYTES = 4 * (144 * 32 + 32 * 4)


def run(kind, changes=None, out=None):
    """Two agents, two slots of four iterations, each of 10 s and two minibatches."""
    settings = {
        "tasks": {"depth": 1, "count": 2},
        "agents": {
            "count": 2,
            "iteration_time": "10 s",
            "jitter": 0,
            "per_agent": {0: {"start": 0}, 1: {"start": 0}},
        },
        "curriculum": {"order": "sequential", "slots": 2, "steps_per_slot": 256},
        "learner": KINDS[kind] | {"hidden": [32], "rollout": 16, "minibatches": 2, "learning_rate": 1e-3},
        "network": {"transport": "ideal"},
        "evaluation": {"watch": [0, 1]},
    }
    result = l2.run(settings, changes, out=out)
    assert not result.broken
    return result


def ends(result, agent=0):
    return result.training.query("agent == @agent")["time_s"].round(2).tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_each_learns_a_task_of_the_paper_and_is_evaluated_on_all(kind):
    settings = {
        "tasks": {"count": 2},
        "agents": {"count": 2 if kind in ("dd_ppo", "impala") else 1},
        "curriculum": {"order": [1], "slots": 1, "steps_per_slot": 512 * 40},
        "learner": KINDS[kind] | {"rollout": 512, "envs": 1},
    }
    result = l2.run(settings)
    assert result.training["mean_return"].tail(5).mean() >= 0.9
    assert 0.9 <= result.summary["final_icr"] <= 1.05
    assert result.summary["learner"] == KINDS[kind]["kind"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_repeats_and_survives_faults_and_has_a_report(kind, tmp_path):
    last = 2 if kind == "impala" else 1
    changes = {
        "network.loss": 0.1,
        "faults": [{"at": "25 s", "crash": [0, last], "for": "5 s", "amnesia": True}],
    }
    first = run(kind, changes, tmp_path)
    assert first.summary["iterations"] == 16
    assert not l2.diff(first, l2.run(tmp_path / "scenario.yaml", workers=1))


def test_evaluators_play_the_current_weights_on_tasks_that_were_never_trained():
    result = run("ppo", {"curriculum.order": [0], "evaluation.episodes": 500})
    assert result.evaluation.query("task == 1")["mean_return"].max() > 0


def test_ewc_holds_the_weights_from_the_second_slot_on_and_each_of_its_settings_matters(tmp_path):
    def weights(name, kind, **settings):
        changes = {
            "agents.count": 1,
            "agents.per_agent.1": None,
            "evaluation.watch": 0,
            "curriculum.slots": 3,
        }
        run(kind, changes | settings, tmp_path / name)
        return load_file(tmp_path / name / "masks.safetensors")

    def moved(tensors):
        return np.abs(tensors["task_0/policy"] - first["task_0/policy"]).mean()

    first = weights("first", "ppo", **{"curriculum.slots": 1})
    plain, free = weights("plain", "ppo"), weights("free", "single head", learner={"coefficient": 0})
    held, forgetful = (
        weights("held", "single head"),
        weights("forgetful", "single head", learner={"decay": 0}),
    )
    assert moved(plain) == moved(free) > 2 * moved(held)
    assert moved(held) != moved(forgetful)
    multi = weights("multi", "multi head")
    assert not np.array_equal(multi["task_0/policy_of_task_0"], multi["task_0/policy_of_task_1"])


def test_dd_ppo_sends_a_gradient_each_way_at_every_minibatch_and_waits_for_it():
    result = run("dd_ppo", {"network.latency": "1 s", "learner.update_share": 0.5})
    assert result.log("GRADIENT")[:4] == [
        f"{at} GRADIENT {way}" for at in ("7.500", "11.000") for way in ("0->1", "1->0")
    ]
    assert ends(result)[:2] == [12, 24]
    assert result.summary["bytes_masks"] / (2 * 16) == pytest.approx(WEIGHT_BYTES, abs=16)
    assert result.summary["bytes_control"] == 0


def test_a_lost_gradient_is_asked_for_again_and_costs_only_time():
    calm, lossy = run("dd_ppo"), run("dd_ppo", {"faults": [{"drop": {"kind": "GRADIENT", "from": 1}}]})
    assert "68.750 RESEND 0->1" in lossy.log("RESEND")
    assert ends(lossy)[0] == 70
    assert sorted(lossy.training["value_loss"]) == sorted(calm.training["value_loss"])


@pytest.mark.parametrize(
    ("changes", "log"),
    [
        ({"faults": [{"at": "15 s", "crash": [1]}]}, "21.752 offline agent 0 peer 1 (refused)"),
        ({"faults": [{"at": "15 s", "crash": [1], "for": "1 s"}]}, "18.754 offline agent 0 peer 1 (goodbye)"),
        ({"network.loss": 1}, "248.750 offline agent 0 peer 1 (silent)"),
    ],
)
def test_a_worker_goes_on_without_one_that_is_gone(changes, log):
    result = run("dd_ppo", changes)
    assert log in result.log("offline")
    assert len(ends(result)) == 8


def test_a_slow_worker_is_waited_for():
    result = run("dd_ppo", {"agents.per_agent.1.start": "10 min"})
    assert (result.log("offline"), ends(result)[0]) == ([], 610)


def test_impalas_learner_is_an_extra_node_that_answers_each_trajectory():
    result = run("impala", {"learner.update_share": 0.2})
    assert result.log("TRAJECTORY", "WEIGHTS")[:4] == [
        "8.000 TRAJECTORY 0->2 task 0",
        "8.000 TRAJECTORY 1->2 task 0",
        "10.001 WEIGHTS 2->1",
        "12.001 WEIGHTS 2->0",
    ]
    sizes = result.messages.groupby("kind")["bytes"].min()
    assert sizes["WEIGHTS"] == pytest.approx(WEIGHT_BYTES, abs=16)
    assert 64 * (576 + 13) < sizes["TRAJECTORY"] < 68 * (576 + 13)
    assert (result.summary["agents"], result.summary["topology"]["nodes"]) == (2, 3)


def test_actors_never_wait_for_a_learner_that_is_dead_or_behind():
    dead, behind = (
        run("impala", {"faults": [{"at": "1 s", "crash": [2]}]}),
        run("impala", {"learner.update_share": 0.9}),
    )
    assert (ends(dead)[-1], dead.summary["messages"]["WEIGHTS"]["sent"]) == (60, 0)
    assert (ends(behind)[-1], len(behind.log("skipped"))) == (8, 11)


def test_what_a_baseline_ignores_is_named_and_it_does_not_run_live():
    (warning,) = run("ppo", {"curriculum.per_agent.1": [1]}).summary["warnings"]
    assert "curriculum.per_agent.1" in warning
    with pytest.raises(l2.BadInput, match="only in simulation"):
        l2.run("quick", {"learner.kind": "ppo"}, backend="live")


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [
        ("dd_ppo", {"faults": [{"at": "25 s", "partition": [[0], [1]]}]}, "mostly trained apart: in 2 of 2"),
        ("impala", {"learner.update_share": 0.9}, "skipped most trajectories"),
    ],
)
@pytest.mark.slow
def test_a_run_warns_when_its_agents_mostly_did_not_train_together(kind, changes, words):
    assert words in " ".join(run(kind, changes).summary["warnings"])
    assert not run(kind).summary["warnings"]

"""Whole jobs on each engine and device, their batches, and the choice of a device."""

import pytest
import small
import torch
from msgspec.structs import replace

import l2d2c_sim as l2
from l2d2c_sim.core.jobs import Handle, Job, Mask
from l2d2c_sim.learners import devices
from l2d2c_sim.learners.engines.reference import TorchTrainer
from l2d2c_sim.learners.mask_ppo import MaskPPO
from l2d2c_sim.runs.gpu_check import check_device
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.loading import read_layers, resolve
from l2d2c_sim.scenario.tasks import CTGraphTasks, GymnasiumTasks, MiniGridTasks

SMALL = {"hidden": [37, 21], "rollout": 25, "minibatches": 4, "learning_rate": 3e-3}
SHORT_GRIDS = [{"id": f"MiniGrid-Empty-{size}x{size}-v0", "kwargs": {"max_steps": 90}} for size in (5, 6)]
SUITES = {
    "ctgraph": CTGraphTasks(depth=1, wait_probability=0.5),
    "minigrid": MiniGridTasks(envs=SHORT_GRIDS),
    "pendulum": GymnasiumTasks(envs=[{"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 30}}] * 2),
    "cartpole": GymnasiumTasks(envs=["CartPole-v1"] * 2),
}
RUN = {
    "agents.count": 3,
    "tasks": {"depth": 1, "count": 2},
    "curriculum": {"slots": 2, "steps_per_slot": 500},
    "learner": SMALL | {"engine": "torch", "batch": 3},
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def job(number, **changes):
    first = Job(agent=number, number=0, task=number % 2, mask=None, state=None, seed=number, mask_seed=number)
    return replace(first, **changes)


def two_rounds(learner, jobs):
    outcomes = learner.train(jobs)
    masks = [Mask(Handle(0, 0), each.performance, each.payload) for each in outcomes]
    pairs = zip(jobs, outcomes, masks, strict=True)
    return learner.train(
        [replace(job, state=each.state, mask=mask, seed=job.seed + 9) for job, each, mask in pairs]
    )


@on_each_device
@pytest.mark.parametrize("suite", SUITES)
def test_a_jobs_result_is_the_same_whatever_shares_its_batch(suite, device):
    learner = small.mask_ppo(MaskPPOSettings(**SMALL, engine="torch", batch=3), SUITES[suite], device)
    jobs = [job(number) for number in range(3)]

    def results(some):
        return [
            (each.payload.tobytes(), each.performance, each.statistics) for each in two_rounds(learner, some)
        ]

    alone = [results([each])[0] for each in jobs]
    assert results(jobs) == alone == results(jobs[::-1])[::-1]


@on_each_device
@pytest.mark.parametrize("suite", SUITES)
def test_the_rollout_and_its_targets_are_the_fused_engines(suite, device):
    still = SMALL | {"rollout": 100, "learning_rate": 1e-12, "gae_lambda": 0.9}
    fused, batched = (
        two_rounds(
            small.mask_ppo(MaskPPOSettings(**still, **engine), SUITES[suite], on), [job(n) for n in range(4)]
        )
        for engine, on in (({}, "cpu"), ({"engine": "torch", "batch": 4}, device))
    )
    assert any(each.performance for each in fused)
    for ours, theirs in zip(fused, batched, strict=True):
        assert ours.performance == pytest.approx(theirs.performance, rel=1e-5)
        assert ours.statistics[:5] == pytest.approx(theirs.statistics[:5], rel=1e-4, abs=1e-6)
        assert ours.statistics[5:] == pytest.approx(theirs.statistics[5:], rel=0.05)


def test_a_run_trains_its_pending_jobs_together_and_saves_the_width(monkeypatch):
    sizes, train = [], MaskPPO.train
    monkeypatch.setattr(MaskPPO, "train", lambda self, jobs: sizes.append(len(jobs)) or train(self, jobs))
    summary = l2.run(RUN, {"agents.jitter": 0}).summary
    assert (sizes, summary["batch"]) == ([3] * 10, 3)
    crashed = l2.run(RUN, {"faults": [{"at": "12 s", "crash": [1], "for": "4 s"}]})
    assert (crashed.summary["iterations"], crashed.broken) == (30, [])


def test_only_the_torch_engine_takes_a_batch():
    with pytest.raises(l2.BadInput, match="Write engine: torch"):
        l2.run("quick", {"learner.batch": 2})


@on_each_device
def test_the_device_check_agrees_and_repeats(device):
    assert [verdict["met"] for verdict in check_device(read_layers(RUN), device)] == [True] * 3


def test_without_a_gpu_the_check_skips_with_the_reason(cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    status, out, _ = cli("gpu")
    assert (status, out.startswith("Skipped: PyTorch finds no CUDA device")) == (0, True)


def test_auto_takes_the_faster_device_and_keeps_to_its_first_timing(monkeypatch, tmp_path):
    def choose(agents, **more):
        scenario = resolve(read_layers({"agents.count": agents} | more))
        return devices.choose_device(scenario, lambda on: MaskPPO(scenario, on))[0]

    speeds = {"cpu": 100, "cuda": 1e9}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(devices, "gpu_name", lambda: "a GPU")
    monkeypatch.setattr(TorchTrainer, "__init__", lambda *_: None)
    monkeypatch.setattr(devices, "iterations_per_second", lambda learner, agents: speeds[learner.device])
    assert [choose(12), choose(64), choose(64, learner={"engine": "fused"})] == ["cpu", "cuda", "cpu"]
    speeds["cuda"] = 1
    assert [choose(64), choose(65)] == ["cuda", "cpu"]

"""Whole jobs and runs on the triton engine, in the interpreter."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import small
import torch
from msgspec.structs import replace
from safetensors.numpy import load_file
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import l2d2c_sim as l2
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Handle, Job, Mask, Mixture
from l2d2c_sim.kernels.cpu.engine import FusedEngine
from l2d2c_sim.learning import devices
from l2d2c_sim.learning.device_scores import DeviceScores
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.learning.packing import pack
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.tasks import CTGraphTasks, GymnasiumTasks, MiniGridTasks

slow = pytest.mark.slow
SMALL = {"hidden": [12], "envs": 2, "rollout": 12, "minibatches": 1, "learning_rate": 3e-3}
SUITES = {
    "ctgraph": CTGraphTasks(depth=1, wait_probability=0.5),
    "minigrid": MiniGridTasks(envs=[{"id": "MiniGrid-Empty-5x5-v0", "kwargs": {"max_steps": 14}}] * 2),
    "pendulum": GymnasiumTasks(envs=[{"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 14}}] * 2),
}
RUN = {
    "tasks": {"depth": 1, "count": 2},
    "agents": {"count": 2, "jitter": 0},
    "curriculum": {"order": "sequential", "slots": 2, "steps_per_slot": 48},
    "protocol": {"queries_per_slot": 1, "mask_encoding": "half"},
    "evaluation": {"every": "1 h"},
    "learner": SMALL | {"engine": "triton", "new_mask": "balanced"},
}


@pytest.fixture
def trusted(gpu, monkeypatch):
    monkeypatch.setattr(devices.kernels(), "gap_from_cpu", lambda *_: 0.0)


def job(number, **changes):
    first = Job(agent=number, number=0, task=number % 2, mask=None, state=None, seed=number, mask_seed=number)
    return replace(first, **changes)


def following(job, outcome, **changes):
    return replace(job, state=outcome.state, mask=outcome.as_mask(Handle(0, 0)), seed=job.seed + 9, **changes)


def same(ours, theirs, learning_rate):
    """RMSprop's first steps are as large for a gradient that only rounding made, so a few scores differ."""
    assert ours.performance == pytest.approx(theirs.performance, rel=1e-5)
    assert ours.statistics == pytest.approx(theirs.statistics, rel=1e-3, abs=1e-6)
    assert np.mean(np.abs(ours.payload - theirs.payload) > 0.01 * learning_rate) < 0.01


@slow
@pytest.mark.parametrize("suite", SUITES)
def test_iterations_agree_with_the_definition_in_each_suite(trusted, suite):
    found = []
    for device, engine in ("cuda", {"batch": 2}), ("cpu", {"engine": "torch"}):
        learner = small.mask_ppo(MaskPPOSettings(**SMALL, **engine), SUITES[suite], device)
        first = learner.train(jobs := [job(0), job(1)])
        second = learner.train([following(jobs[0], first[0]), following(jobs[1], first[1], adopted=True)])
        found.append(first + second)
    for ours, theirs in zip(*found, strict=True):
        assert isinstance(ours.payload, DeviceScores)
        same(ours, theirs, SMALL["learning_rate"])


@slow
def test_a_table_gives_the_same_job_alone_in_company_and_with_its_rollout_kept(trusted):
    learner = small.mask_ppo(MaskPPOSettings(**SMALL, batch=3), CTGraphTasks(depth=[1, 2]), "cuda")
    together = learner.train([job(5, task=3), job(2), job(2, keep_rollout=True)])[1:]
    results = {(each.payload.tobytes(), each.statistics) for each in [*together, *learner.train([job(2)])]}
    assert len(results) == 1
    assert together[1].rollout.ended.sum() == together[0].statistics[-1] > 0


@slow
def test_sums_agree_through_eq_1_a_mixture_and_an_adoption(trusted):
    found = []
    for device, engine in ("cuda", "auto"), ("cpu", "torch"):
        settings = MaskPPOSettings(**SMALL, engine=engine, new_mask="linear_combination")
        learner = small.mask_ppo(settings, SUITES["pendulum"], device)
        held, peer = (Mask(Handle(n, 0), 0.0, learner.backbone.new_mask(n)) for n in (7, 8))
        mixed = (Mixture([peer], 0.7),)
        outcomes = learner.train([job(0, held={1: held}, inputs=mixed)])
        for changes in {}, {"inputs": mixed}, {"adopted": True}:
            outcomes += learner.train([following(job(0), outcomes[-1], **changes)])
        found.append(outcomes)
    for ours, theirs in zip(*found, strict=True):
        same(ours, theirs, SMALL["learning_rate"])
        assert (ours.composition or "")[:22] == (theirs.composition or "")[:22]
    assert [bool(each.composition) for each in found[0]] == [True, True, True, False]


class Operations(TorchDispatchMode):
    """Counts PyTorch's own launches and copies. Views and new memory, which the fixture fills, cost none."""

    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += not (operation.is_view or operation.__name__.startswith(("empty", "fill_")))
        return operation(*args, **kwargs or {})


class Copies(TorchFunctionMode):
    """Finds the most numbers that any one call moves."""

    most = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in ("cpu", "to", "numpy", "tolist", "copy_", "__array__"):
            self.most = max(self.most, args[0].numel())
        return function(*args, **kwargs or {})


@slow
@pytest.mark.parametrize(("new_mask", "each_minibatch"), [("random", 11), ("linear_combination", 14)])
def test_a_batch_takes_under_1000_launches_and_copies_no_mask(trusted, monkeypatch, new_mask, each_minibatch):
    """At the default settings. The launches are only counted, for the interpreter would take an hour."""
    launches = []
    monkeypatch.setattr(
        "triton.runtime.interpreter.InterpretedFunction.run", lambda *_, **__: launches.append(1)
    )
    learner = small.mask_ppo(MaskPPOSettings(new_mask=new_mask), CTGraphTasks(), "cuda")
    for array in learner._trainer._stack._gpu.values.values():
        if isinstance(array, torch.Tensor):
            array.zero_()
    held = {5: Mask(Handle(0, 0), 0.0, learner.untrained(5))}
    jobs = [job(n, held=held) for n in range(12)]
    for _ in range(2):  # the second round replays the graph
        launches.clear()
        with Operations() as operations, Copies() as copies:
            outcomes = learner.train(jobs)
        assert 64 * each_minibatch < len(launches) < len(launches) + operations.count <= 1000
        assert 0 < copies.most < learner.backbone.size
        jobs = list(map(following, jobs, outcomes))
    with Copies() as copies:
        learner.encode(outcomes[0].payload, "bits")
    assert copies.most == learner.backbone.size


@slow
def test_a_run_copies_a_mask_only_for_a_reader_and_resumes(tmp_path, monkeypatch):
    pytest.importorskip("triton")
    readers, on_host, train = [], DeviceScores.on_host, MaskPPO.train

    def reading(scores):
        frame, names = sys._getframe(), set()
        while frame := frame.f_back:
            names.add(frame.f_code.co_name)
        readers.append(names & {"train", "score", "encode", "save_masks", "store"} or names)
        return on_host(scores)

    monkeypatch.setattr(DeviceScores, "on_host", reading)
    run = l2.run(RUN, out=tmp_path / "whole", device="cpu")
    assert (run.summary["engine"], run.summary["batch"], run.broken) == ("triton", 2, [])
    assert not run.compositions.empty
    assert {"score"} <= set().union(*readers) <= {"score", "encode", "save_masks"}

    def stopping(self, jobs):
        if jobs[0].number == 3:
            raise KeyboardInterrupt
        return train(self, jobs)

    saved = tmp_path / "whole" / "scenario.yaml"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MaskPPO, "train", stopping)
        l2.run(saved, out=tmp_path / "parts")
    assert {"store"} in readers
    assert not l2.diff(run, l2.run(saved, out=tmp_path / "parts", resume=True))
    whole, parts = (load_file(tmp_path / name / "masks.safetensors") for name in ("whole", "parts"))
    assert whole and all(np.array_equal(whole[name], parts[name]) for name in whole)


class Halfway(MaskPPO):
    def new_mask(self, job):
        masks = [super().new_mask(job), *(mask.payload for mask in job.held.values())]
        return max([masks[-1], sum(masks) / len(masks)], key=lambda each: self.try_out(job, each, 2))


@slow
@pytest.mark.parametrize(
    "changes",
    [
        {"learner.kind": Halfway},
        {"protocol": {"kind": "fedavg", "round": 1}, "adversaries": {"agents": [1], "behaviour": "sabotage"}},
    ],
    ids=["a subclass", "averaging with a liar"],
)
def test_code_that_reads_payloads_gets_the_results_that_arrays_give(monkeypatch, changes):
    """Both runs have the same updates, which the CPU engine makes. Only the kind of payload differs."""
    settings = RUN | {"learner": SMALL, "protocol": {}, "evaluation": {}}
    plain, train = l2.run(settings, changes), FusedEngine.train

    def on_device(self, iterations):
        updates = train(self, [each._replace(scores=np.asarray(each.scores)) for each in iterations])
        return [each._replace(scores=DeviceScores(torch.tensor(each.scores))) for each in updates]

    monkeypatch.setattr(FusedEngine, "train", on_device)
    assert not l2.diff(plain, l2.run(settings, changes))


@slow
def test_divergence_is_found_on_the_device(trusted):
    with pytest.raises(RunFailed, match=r"agent . diverged .* scores are no longer finite.*learning_rate"):
        l2.run(RUN, {"learner.learning_rate": 1e38, "agents.count": 1})


@slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_real_gpu_passes_its_check():
    command = [sys.executable, "-m", "l2d2c_sim", "gpu"]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, check=True)


def test_scores_on_the_device_act_as_a_read_only_array():
    plain = np.float32([1, -2, 3])
    scores = DeviceScores(torch.tensor(plain))
    assert (len(scores), scores.shape, scores[1], scores.sum(), [*scores]) == (3, (3,), -2, 2, [1, -2, 3])
    for found in (
        (scores + plain) / 2,
        np.mean([scores, scores], axis=0),
        np.where(scores > 0, scores, -abs(scores)),
        scores.copy(),
        copy.deepcopy(scores),
        pickle.loads(pickle.dumps(scores)),
    ):
        assert (type(found), found.dtype, found.tolist()) == (np.ndarray, np.float32, [1, -2, 3])
    assert pack(scores) == pack(np.asarray(scores)) is not None
    with pytest.raises(ValueError, match="read-only"):
        scores *= 2

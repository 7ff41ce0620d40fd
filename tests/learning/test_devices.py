"""The choice of a device, and the check of a GPU. The CPU engine stands in for the triton engine here."""

import itertools
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import l2d2c_sim as l2
from l2d2c_sim.kernels.cpu.engine import FusedEngine
from l2d2c_sim.learning import devices
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.learning.pytorch.engine import TorchEngine
from l2d2c_sim.runs import gpu_check
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.loading import read_layers, resolve
from l2d2c_sim.studies.cell import engine_of
from l2d2c_sim.studies.design import Design

RUN = {
    "agents": {"count": 3, "jitter": 0},
    "tasks": {"depth": 1, "count": 2},
    "curriculum": {"slots": 2, "steps_per_slot": 500},
    "learner": {"hidden": [37, 21], "rollout": 25, "minibatches": 4, "learning_rate": 3e-3},
}
CUDA, CPU = ("triton", "cuda"), ("fused", "cpu")


@pytest.fixture
def gpu(monkeypatch):
    """Its `fault` changes each update, and `batches` has the size of each."""
    state = SimpleNamespace(free=80 * 10**9, check=lambda: 1e-6, fault=lambda _, update: update, batches=[])

    class StandIn(FusedEngine):
        def train(self, iterations):
            state.batches.append(len(iterations))
            return list(map(state.fault, iterations, super().train(iterations)))

    trainer = SimpleNamespace(TritonEngine=StandIn)
    monkeypatch.setitem(sys.modules, "l2d2c_sim.kernels.cuda.engine", trainer)
    monkeypatch.delenv("TRITON_INTERPRET")
    monkeypatch.setattr(devices, "shutil", SimpleNamespace(which=lambda name: name))
    monkeypatch.setattr(devices, "find_gpu", lambda: state.free and devices.Gpu("A GPU", state.free))
    monkeypatch.setattr(devices.kernels(), "gap_from_cpu", lambda *_: state.check())
    return state


@pytest.fixture
def worth_it(gpu, monkeypatch):
    monkeypatch.setattr(devices, "FEW_ITERATIONS", 0)
    monkeypatch.setattr(devices, "FEW_JOBS", 0)
    return gpu


def made_by(run):
    return run.summary["engine"], run.summary["device"]


def many_actions():
    game = gymnasium.make("CartPole-v1")
    return gymnasium.wrappers.TransformAction(game, lambda action: action % 2, gymnasium.spaces.Discrete(128))


def no_compiler():
    raise RuntimeError("Failed to find C compiler.\nMore lines.")


@pytest.mark.parametrize(
    ("changes", "device", "reason"),
    [
        ({"agents.count": 32}, "cuda", "20,480 iterations of 32 agents"),
        ({"agents.count": 31}, "cpu", "too small"),
        ({"agents.count": 7, "curriculum.slots": 1000}, "cpu", "too small"),
        ({"learner.batch": 4}, "cpu", "too small"),
        ({"tasks": {"suite": "gymnasium", "envs": "CartPole-v1"}}, "cpu", "rollouts need the CPU"),
        ({"tasks.depth": 10}, "cpu", "rollouts need the CPU"),
        ({"learner.minibatches": 4}, "cpu", "minibatches are too large"),
        ({"learner.optimiser": "adam"}, "cpu", "only with --device cuda"),
        ({"learner.engine": "fused"}, "cpu", "fused engine was asked for"),
        ({"learner.engine": "torch"}, "cpu", "torch engine was asked for"),
    ],
)
def test_auto_goes_by_the_runs_size(gpu, changes, device, reason):
    size = {"agents.count": 64, "curriculum": {"slots": 64, "steps_per_slot": 12_800}}
    learner = MaskPPO(resolve(read_layers(size | changes)), "auto")
    assert learner.device == device
    assert reason in learner.device_reason


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ({"check": lambda: 0.01}, "differs from the CPU's by 0.01"),
        ({"check": lambda: np.nan}, "differs from the CPU's by nan"),
        ({"check": lambda: np.inf}, "did not repeat"),
        ({"check": no_compiler}, r"does not run on this GPU \(RuntimeError: Failed to find C compiler.\)"),
        ({"free": 10**8}, "of the GPU's memory, and 100 MB is free"),
        ({"free": None}, "PyTorch (cannot use the GPU|finds no CUDA device)"),
    ],
)
def test_a_gpu_that_fails_is_left_by_auto_and_refused_by_name(worth_it, trouble, said):
    vars(worth_it).update(trouble)
    run = l2.run(RUN)
    assert (made_by(run), worth_it.batches) == (CPU, [])
    assert f"This run trains on the CPU, because {run.summary['device_reason']}." in run.summary["warnings"]
    assert re.search(said, run.summary["device_reason"])
    if trouble != {"free": 10**8}:  # the estimate is an upper bound, which the user may overrule
        with pytest.raises(l2.BadInput, match=said):
            l2.run(RUN, device="cuda")


def test_a_gpu_that_another_program_has_filled_is_left_too(monkeypatch):
    def full():
        raise RuntimeError("CUDA error: out of memory")

    monkeypatch.setattr(devices, "shutil", SimpleNamespace(which=lambda name: name))
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.get_device_name", full)
    learner = MaskPPO(resolve(read_layers({"agents.count": 64})), "auto")
    assert learner.device == "cpu"
    assert "the GPU cannot be started (RuntimeError: CUDA error: out of memory)." in learner.device_warning


def test_the_saved_scenario_repeats_the_choice_and_the_option_overrules_it(worth_it, tmp_path):
    assert made_by(l2.run(RUN, out=tmp_path / "gpu")) == CUDA
    worth_it.free = 1
    assert made_by(l2.run(RUN, out=tmp_path / "cpu")) == CPU
    assert made_by(l2.run(tmp_path / "gpu" / "scenario.yaml")) == CUDA
    assert made_by(l2.run(tmp_path / "gpu" / "scenario.yaml", device="cpu")) == CPU
    worth_it.free = 10**11
    assert made_by(l2.run(tmp_path / "cpu" / "scenario.yaml")) == CPU
    assert made_by(l2.run(tmp_path / "cpu" / "scenario.yaml", device="cuda")) == CUDA


@pytest.mark.parametrize("checkpoint", ["1 h", None])
@pytest.mark.parametrize(("before", "after", "kept"), [(10**11, 1, CUDA), (1, 10**11, CPU)])
def test_a_resumed_run_keeps_to_its_device(worth_it, tmp_path, monkeypatch, checkpoint, before, after, kept):
    train, changes = MaskPPO.train, {"record.checkpoint": checkpoint}

    def stopping(self, jobs):
        if jobs[0].number == 7:
            raise KeyboardInterrupt
        return train(self, jobs)

    worth_it.free = before
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MaskPPO, "train", stopping)
        l2.run(RUN, changes, out=tmp_path, workers=1)
    worth_it.free = after
    with pytest.raises(l2.BadInput, match=f"Resume it with --device {kept[1]}"):
        l2.run(RUN, changes, out=tmp_path, resume=True, device="cpu" if kept == CUDA else "cuda")
    run = l2.run(RUN, changes, out=tmp_path, resume=True)
    assert (made_by(run), run.summary["device_reason"]) == (kept, "the run began there")
    assert not any("CPU" in warning for warning in run.summary["warnings"])


@pytest.mark.parametrize(
    ("device", "setting", "used"), [("auto", "auto", CPU), ("cuda", "auto", CUDA), ("auto", "cuda", CUDA)]
)
def test_a_study_takes_a_gpu_only_when_told(worth_it, tmp_path, device, setting, used):
    (path := tmp_path / "study.yaml").write_text(to_yaml({"scenario": RUN, "seeds": [1]}))
    (cell,) = Design(path, [{"learner.device": setting}], None, [], device, engine_of).cells.values()
    assert (cell.makers["engine"], cell.makers["device"], cell.device) == (*used, used[1])


def test_a_merge_names_the_agents_engine_and_needs_no_gpu(gpu, cli):
    settings = RUN | {"agents": {"count": 1}, "curriculum": {"slots": 1, "steps_per_slot": 100}}
    Path("s.yaml").write_text(to_yaml(settings))
    assert cli("agent s.yaml --id 0 --out a --unpaced --linger 1ms --set learner.engine=triton")[0] == 0
    gpu.free = None
    assert cli("merge a --out merged")[0] == 0
    assert made_by(l2.load("merged")) == CUDA


@pytest.mark.parametrize(("batch", "sizes"), [(None, [3] * 10), (2, [2] * 15)])
def test_a_gpu_trains_pending_jobs_together_up_to_the_batch(gpu, batch, sizes):
    summary = l2.run(RUN, {"learner.batch": batch}, device="cuda").summary
    assert (gpu.batches, summary["batch"]) == (sizes, sizes[0])
    assert summary["fingerprint"] == l2.run(RUN, device="cpu").summary["fingerprint"]


def test_a_crash_drops_its_job_from_a_batch(gpu):
    crashed = l2.run(RUN, {"faults": [{"at": "12 s", "crash": [1], "for": "4 s"}]}, device="cuda")
    assert (crashed.summary["iterations"], crashed.broken) == (30, [])


def test_the_fused_engine_says_that_it_takes_no_batch():
    with pytest.raises(l2.BadInput, match="Write engine: auto"):
        l2.run(RUN, {"learner.batch": 2, "learner.engine": "fused"})
    summary = l2.run(RUN, {"learner.batch": 2, "until": "6 s"}, device="cpu").summary
    assert summary["batch"] == 1
    assert any("learner.batch has no effect" in warning for warning in summary["warnings"])


@pytest.mark.parametrize(
    ("changes", "device", "said"),
    [
        ({}, "cpu", "the triton engine needs a GPU"),
        ({"learner.optimiser": "adam"}, "cuda", "needs learner.optimiser: rmsprop"),
        (
            {"tasks": {"suite": "gymnasium", "envs": [many_actions]}},
            "cuda",
            "128 outputs .* this run has 129",
        ),
        (
            {"learner.rollout": 5000, "curriculum.steps_per_slot": 20_000},
            "cuda",
            "4,096 steps in a minibatch",
        ),
    ],
)
def test_what_the_triton_engine_cannot_do_is_refused_before_the_run(gpu, tmp_path, changes, device, said):
    with pytest.raises(l2.BadInput, match=said):
        l2.run(RUN, changes | {"learner.engine": "triton"}, device=device, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_without_a_gpu_the_check_skips_with_the_reason(cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    status, out, _ = cli("gpu")
    assert (status, out.startswith("Skipped: PyTorch finds no CUDA device")) == (0, True)


def learning_nothing(iteration, update):
    return update._replace(scores=iteration.scores)


def disagreeing(iteration, update):
    return update._replace(diagnostics=update.diagnostics._replace(entropy=1.01 * update.diagnostics.entropy))


def drifting(iteration, update, calls=itertools.count()):  # noqa: B008
    """Too little for any comparison with the CPU, and only once it has trained for a while."""
    is_late = iteration.earlier > 0.5
    return update._replace(performance=update.performance - is_late * 1e-6 * next(calls))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "missed"),
    [
        (None, []),
        (learning_nothing, ["a whole iteration on CartPole", "a whole iteration on Pendulum", "learning"]),
        (disagreeing, [f"a whole iteration on {name}" for name in ("a table", "CartPole", "Pendulum")]),
        (drifting, ["two runs"]),
        ("unsound kernels", ["training"]),
    ],
)
def test_the_command_fails_for_each_fault(gpu, cli, monkeypatch, fault, missed):
    longer = RUN | {"curriculum": {"order": "sequential", "slots": 2, "steps_per_slot": 2000}}
    monkeypatch.setattr("l2d2c_sim.cli.commands.read_scenario", lambda *_: read_layers(longer))
    monkeypatch.setattr(gpu_check, "LEAST_ICR", 1.5)
    monkeypatch.setattr(gpu_check, "TIMED_S", 0)
    monkeypatch.setattr(gpu_check, "TIMED_CONVOLUTIONS", {"network": "conv", "minibatches": 1})
    monkeypatch.setattr(gpu_check, "count_workers", lambda _: 1)
    monkeypatch.setattr(TorchEngine, "device", property(lambda _: "cpu", lambda *_: None), raising=False)
    if callable(fault):
        gpu.fault = fault
    elif fault:
        gpu.check = lambda: 0.1
    status, out, _ = cli("gpu")
    assert [line.partition(":")[0] for line in out.splitlines() if "MISSED" in line] == missed
    assert status == bool(missed)
    timed = re.findall(r"(\d+) agents, (.+): [\d,]+ iter.* the ([\d,]+) of 1 core .* is ([\d,]+)", out)
    assert len(timed) == (0 if missed else 3)
    if timed:
        assert [(each[0], each[3]) for each in timed[:2]] == [("12", "2,500"), ("256", "8,000")]
        agents, learner, cpu, target = (part.replace(",", "") for part in timed[2])
        assert (agents, learner) == ("16", "convolutions on the torch engine")
        assert int(target) == pytest.approx(10 * int(cpu), abs=6)

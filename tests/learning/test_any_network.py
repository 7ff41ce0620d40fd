"""The general learner: every mask, network and optimiser, on the torch engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torch.distributions import Categorical, Normal
from torch.nn import functional

import l2d2c_sim as l2
from l2d2c_sim.core.jobs import Handle, Job, Mask, Mixture
from l2d2c_sim.learning.learner import make_learner
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.scenario.loading import read_layers

HERE = Path(__file__).parent
FIRST = Job(agent=0, number=0, task=0, mask=None, state=None, seed=1, mask_seed=2)
TREE = {"depth": 1, "count": 2}
SMALL = {"hidden": [21], "envs": 2, "rollout": 25, "minibatches": 2, "epochs": 2, "learning_rate": 3e-3}
MODERN = {"mask": "continuous", "activation": "tanh", "critic": "separate", "optimiser": "adam"}


def cued(actions="box"):
    return {
        "suite": "gymnasium",
        "envs": [{"id": f"{HERE}/cued_tasks.py:Cued", "kwargs": {"actions": actions}}],
    }


def own(name):
    return f"{HERE}/own_networks.py:{name}"


def scenario(tasks=TREE, iterations=3, **learner):
    return {
        "tasks": tasks,
        "learner": SMALL | learner,
        "agents": {"count": 4},
        "curriculum": {"slots": 2, "steps_per_slot": 50 * iterations},
    }


def make(tasks=TREE, **learner):
    return make_learner(make_plan(read_layers(scenario(tasks, **learner))).scenario, "cpu")


KINDS = {
    "continuous actions": (cued(), {}),
    "several choices": (cued("multi"), {"entropy": 0.05, "optimiser": "rmsprop", "mask": "binary"}),
    "convolutions": (TREE, MODERN | {"network": "conv", "critic": "shared", "entropy": 0.05}),
    "a user's module": (TREE, {"network": own("convolutional"), "optimiser": "adam"}),
}


def textbook_update(learner, scores, batch, orders):
    """PPO as it is usually written, with PyTorch's own distributions, clipping and optimisers."""
    backbone, settings = learner.backbone, learner.settings
    scores, frozen = torch.tensor(scores, requires_grad=True), torch.tensor(backbone.weights())
    if settings.optimiser == "adam":
        optimiser = torch.optim.Adam([scores], settings.learning_rate)
    else:
        optimiser = torch.optim.RMSprop([scores], settings.learning_rate, alpha=0.99)
    activation = getattr(torch, settings.activation)

    def features(layers, rows, prefix):
        if settings.network == "conv":
            rows = activation(functional.conv2d(rows.view(-1, 1, 12, 12), layers[f"{prefix}conv_0"])).flatten(
                1
            )
        return activation(rows @ layers[f"{prefix}hidden_0"].T)

    for steps in orders.reshape(-1, orders.shape[1] // settings.minibatches):
        gates = (scores > 0).float() if settings.mask == "binary" else scores.relu()
        layers = backbone.layers(frozen * (gates.detach() + (scores - scores.detach())))
        rows = torch.tensor(batch.observations[batch.shown[steps]])
        actions, before, advantages, returns = (torch.tensor(column[steps]) for column in batch[2:])
        head = features(layers, rows, "") @ layers["policy"].T
        values = features(layers, rows, "critic_" * (settings.critic == "separate")) @ layers["value"][0]
        if backbone.choices:
            parts = [Categorical(logits=each) for each in head.split(backbone.choices, dim=1)]
        else:
            parts = list(map(Normal, head.T, backbone.layers(scores)["deviation"].exp()))
        ratios = (
            sum(map(lambda part, taken: part.log_prob(taken), parts, actions.view(len(rows), -1).T)) - before
        ).exp()
        clipped = ratios.clamp(1 - settings.clip, 1 + settings.clip)
        loss = settings.value_weight * functional.mse_loss(values, returns)
        loss -= torch.minimum(ratios * advantages, clipped * advantages).mean()
        loss -= settings.entropy * sum(part.entropy() for part in parts).mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_([scores], settings.gradient_clip)
        optimiser.step()
    return scores.detach().numpy()


@pytest.mark.parametrize("kind", ["continuous actions", "several choices", "convolutions"])
def test_an_iteration_is_the_textbooks(kind):
    learner = make(KINDS[kind][0], **KINDS[kind][1])
    scores, generator, collector = (
        learner.new_mask(FIRST),
        np.random.default_rng(FIRST.seed),
        learner.collector,
    )
    seen = collector.collect(learner.policy(scores, 0), 0, collector.begin(0, generator), 0.0, generator)
    expected = textbook_update(learner, scores, seen.batch, collector.orders(generator)) - scores
    found = learner.train([FIRST])[0].payload - scores
    assert np.abs(expected).max() > 5e-3
    assert np.linalg.norm(found - expected) < 2e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_jobs_result_is_the_same_to_the_bit_whatever_shares_its_stack(kind):
    learner = make(KINDS[kind][0], **KINDS[kind][1], batch=3)
    peer = Mask(Handle(9, 0), 0.5, learner.backbone.new_mask(9))

    def results(*agents):
        jobs = [replace(FIRST, agent=n, seed=n, inputs=(Mixture([peer], 0.5),) * (n == 2)) for n in agents]
        return {
            job.agent: (outcome.payload.tobytes(), outcome.statistics)
            for job, outcome in zip(jobs, learner.train(jobs), strict=True)
        }

    together = results(0, 1, 2, 3)
    assert together == results(3, 2, 0, 1) == results(0) | results(2) | results(3, 1)
    assert len(set(together.values())) == 4


@pytest.mark.parametrize(
    "change",
    [
        {"mask": "binary"},
        {"activation": "relu"},
        {"critic": "shared"},
        {"deviation": "head"},
        {"optimiser": "rmsprop"},
        {"value_target": "discounted"},
    ],
    ids=str,
)
def test_each_key_changes_what_is_learnt(change):
    def acts(learner):
        rows = np.float32([[-1, 1], [1, 1]])
        return np.column_stack(learner.policy(learner.train([FIRST])[0].payload, 0).predict(rows))

    assert np.abs(acts(make(cued(), **change)) - acts(make(cued()))).max() > 1e-3


def test_an_optimist_keeps_a_tasks_costs_and_still_centres_its_gains():
    def rewards(pay, optimistic):
        tasks = cued("discrete")
        tasks["envs"][0]["kwargs"]["pay"] = pay
        learner, generator = make(tasks, optimistic=optimistic), np.random.default_rng(0)
        policy, collector = learner.policy(learner.untrained(0), 0), learner.collector
        seen = collector.collect(policy, 0, collector.begin(0, generator), 0.0, generator)
        return seen.trajectory().scaled_rewards

    assert rewards(-1, True).max() == 0 < rewards(-1, False).max()
    assert np.array_equal(rewards(1, True), rewards(1, False))


def test_a_users_module_is_frozen_as_drawn_and_only_its_weights_are_masked():
    learners = [make(network=own("convolutional"), hidden=None, backbone_seed=seed) for seed in (1, 1, 2)]
    mask, rows = learners[0].backbone.new_mask(0), learners[0].suite.table(0).observations
    shapes = {name: layer.shape for name, layer in learners[0].tensors(mask).items()}
    assert shapes == {"body.0.weight": (3, 1, 4, 4), "policy": (3, 75), "value": (1, 75)}
    first, again, other = (each.policy(mask, 0).predict(rows)[0].tobytes() for each in learners)
    assert first == again != other


def test_recurrent_and_tied_layers_learn_and_say_if_they_cannot_be_stacked():
    learner = make(network=own("Scanning"), hidden=None)
    moved = learner.tensors(learner.train([FIRST])[0].payload - learner.new_mask(FIRST))
    assert [name for name in moved if moved[name].any() and name.startswith("body.")] == [
        "body.rows.weight_ih_l0",
        "body.rows.weight_hh_l0",
        "body.first.weight",
    ]
    with pytest.raises(l2.BadInput, match=r"learner\.batch.*Write 1"):
        make(network=own("Scanning"), batch=2).train([FIRST])


def test_ewc_weighs_the_weights_of_a_module_that_cannot_be_vectorised():
    learner = make(kind="ppo_ewc", network=own("Scanning"), hidden=None)
    importance = learner.backbone.layers(learner.train([replace(FIRST, number=2)])[0].payload.importance)
    assert [name for name in importance if not importance[name].any()] == ["value"]


def test_a_continuous_masks_backbone_never_changes():
    """A saved mask holds none of this, and would act differently."""
    for tasks, gain in ((cued(), 0.01), (cued("discrete"), 0.1)):
        backbone = make(tasks).backbone
        weights = backbone.layers(np.abs(backbone.weights()) / np.sqrt(12))
        for name in weights.keys() - {"deviation"}:
            assert weights[name] == pytest.approx(gain if name == "policy" else 1)


@pytest.mark.parametrize(
    ("learner", "said"),
    [
        ({"network": own("batch_norm")}, "BatchNorm1d keeps running statistics"),
        ({"network": own("batch_statistics")}, "depend on the others in its batch"),
        ({"network": own("dropout")}, "Dropout would make the policy random"),
        ({"network": own("unflattened")}, "one row of features each"),
        ({"network": own("wrong_channels")}, "wrong_channels: it failed with RuntimeError.*4 channels"),
        ({"network": own("no_module")}, "must return a torch.nn.Module"),
        ({"network": own("unseeded")}, "another module each time"),
        ({"network": "resnet"}, "write mlp, conv, or a function"),
        ({"network": own("flat"), "hidden": None, "activation": "tanh"}, "learner.activation"),
        ({"optimistic": True}, "this suite centres none"),
        ({"kind": "impala", "value_target": "gae"}, "V-trace"),
        ({"hidden": []}, "at least one layer"),
        ({"deviation": "free"}, "discrete actions have no deviation"),
        ({"tasks": cued(), "network": "conv"}, "conv needs pictures"),
        ({"optimiser": "adam", "engine": "fused"}, "the fused engine needs learner.optimiser: rmsprop"),
    ],
)
def test_what_cannot_be_learnt_is_refused_by_name(learner, said):
    with pytest.raises(l2.BadInput, match=said):
        make(**learner)


@pytest.mark.parametrize(
    ("learner", "said"),
    [
        ({"mask": "continuous"}, "bits cannot carry a continuous mask"),
        ({"mask": "continuous", "kind": "surrogate"}, "bits cannot carry a continuous mask"),
        ({"kind": "ppo"}, "bits keep only signs"),
    ],
)
def test_bits_carry_only_binary_masks(learner, said):
    with pytest.raises(l2.BadInput, match=said):
        l2.run(scenario(**learner) | {"protocol": {"kind": "mosaic", "mask_encoding": "bits"}})


@pytest.mark.parametrize(
    ("mask", "encoding"), [("binary", "bits"), ("continuous", "int8"), ("continuous", "half")]
)
def test_a_free_deviation_is_sent_exactly(mask, encoding):
    learner = make(cued(), mask=mask)
    trained = learner.train([FIRST])[0].payload
    received = learner.decode(learner.encode(trained, encoding), encoding)
    sent, kept = (learner.tensors(each)["deviation"].tolist() for each in (trained, received))
    assert sent == kept != [-0.5, -0.5]
    rows = np.float32([[-1, 1], [1, 1]])
    before, after = (learner.policy(each, 0).predict(rows)[1] for each in (trained, received))
    assert after == pytest.approx(before, abs=0.03)


def test_check_says_which_key_cost_the_fast_engine(cli):
    assert "the fused engine trains it." in cli("check quick")[1]
    said = cli("check quick --set learner.optimiser=adam")[1]
    assert "the torch engine trains it, because the fused engine needs learner.optimiser: rmsprop." in said


METHODS = {
    "l2d2c": {"protocol.mask_encoding": "int8", "protocol.verify.episodes": 2},
    "eq. 1": {"learner.new_mask": "linear_combination"},
    "mosaic": {"protocol.kind": "mosaic"},
    "fedavg": {"protocol.kind": "fedavg"},
    "ppo": {"learner.kind": "ppo"},
    "ewc": {"learner.kind": "ppo_ewc", "learner.heads": "multi"},
    "dd_ppo": {"learner.kind": "dd_ppo"},
    "impala": {"learner.kind": "impala"},
}


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("actions", "learner"),
    [("box", {}), ("discrete", {"network": own("flat"), "hidden": None})],
    ids=["continuous actions", "a user's module"],
)
def test_every_method_learns_and_its_saved_policy_acts(tmp_path, method, actions, learner):
    """Random play earns 1 with continuous actions and 2 with discrete ones, and the best is 4."""
    tasks = cued(actions)
    tasks["envs"][0]["best"] = 4
    if "learner.kind" not in METHODS[method]:  # a mask's policy head takes small steps
        learner = learner | {"learning_rate": 0.1 if actions == "box" else 0.01}
    settings = scenario(tasks, iterations=20, **learner) | {"agents": {"count": 2}}
    run = l2.run(settings, METHODS[method], out=tmp_path, workers=1)
    assert (run.summary["engine"], run.broken) == ("torch", [])
    policy, total = l2.load_policy(tmp_path, 0), 0.0
    env = policy.make_env()
    for episode in range(20):
        observation = env.reset(seed=episode)[0]
        for _ in range(4):
            observation, reward, *_ = env.step(policy(observation))
            total += reward
    assert total / 20 > 2.8


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["continuous actions", "a user's module"])
def test_workers_and_a_stop_change_no_bit(tmp_path, kind):
    settings = scenario(KINDS[kind][0], **KINDS[kind][1], new_mask="balanced") | {
        "record": {"checkpoint": "5 s"}
    }
    one, two = (l2.run(settings, out=tmp_path / str(workers), workers=workers) for workers in (1, 2))

    def stop(part):
        if part > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        l2.run(settings, out=tmp_path / "stopped", workers=2, progress=stop)
    resumed = l2.run(settings, out=tmp_path / "stopped", workers=1, resume=True)
    assert one.summary["fingerprint"] == two.summary["fingerprint"] == resumed.summary["fingerprint"]
    assert one.training.equals(two.training) and one.training.equals(resumed.training)


@pytest.mark.slow
def test_without_the_kernels_quick_still_learns(tmp_path):
    root = Path(l2.__file__).parent
    shutil.copytree(root, tmp_path / root.name, ignore=shutil.ignore_patterns("kernels", "__pycache__"))
    shutil.copytree(root.parent / "scenarios", tmp_path / "scenarios")
    subprocess.run(
        [sys.executable, "-m", "l2d2c_sim", "quick", "--out", "run", "--quiet", "--workers", "1"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        check=True,
    )
    summary = l2.load(tmp_path / "run").summary
    assert summary["engine"] == "torch"
    assert summary["final_icr"] > 0.8 * l2.run("quick").summary["final_icr"] > 2

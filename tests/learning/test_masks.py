"""The backbone, new masks, their encodings and their saved form."""

from hashlib import sha256

import numpy as np
import pytest
import small
from networks import action_probabilities

from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.tasks import CTGraphTasks

LEARNER = small.mask_ppo(MaskPPOSettings(), CTGraphTasks(), "cpu")
MASK = LEARNER.backbone.new_mask(1)
every_encoding = pytest.mark.parametrize("encoding", ["scores", "half", "int8", "bits"])


def sent(mask, encoding, learner=LEARNER):
    return learner.decode(learner.encode(mask, encoding), encoding)


def test_the_backbone_never_changes():
    """Saved masks mean nothing on any other."""
    assert sha256(LEARNER.backbone.signs.tobytes()).hexdigest()[:16] == "db0d5902db02bd01"
    for weights in LEARNER.backbone.layers(LEARNER.backbone.weights()).values():
        assert np.allclose(np.abs(weights), np.sqrt(2 / weights.shape[1]))


def test_a_new_mask_is_uniform_in_each_layers_range():
    tensors = LEARNER.tensors(MASK)
    assert {name: layer.shape for name, layer in tensors.items()} == {
        "hidden_0": (200, 144),
        "hidden_1": (200, 200),
        "hidden_2": (200, 200),
        "policy": (3, 200),
        "value": (1, 200),
    }
    for layer in tensors.values():
        quartiles = np.quantile(layer * np.sqrt(layer.shape[1]), [0, 0.25, 0.5, 0.75, 1])
        assert quartiles == pytest.approx([-1, -0.5, 0, 0.5, 1], abs=2 / np.sqrt(layer.size))


@pytest.mark.parametrize(
    ("encoding", "size"), [("scores", 438_400), ("half", 219_200), ("int8", 109_620), ("bits", 13_700)]
)
def test_the_papers_sizes(encoding, size):
    assert LEARNER.size(encoding) == len(LEARNER.encode(MASK, encoding)) == size


@every_encoding
def test_a_mask_need_not_fill_its_last_byte(encoding):
    tasks = CTGraphTasks(branching=3)
    learner = small.mask_ppo(MaskPPOSettings(hidden=[5]), tasks, "cpu")
    mask = learner.backbone.new_mask(0)
    assert len(learner.encode(mask, encoding)) == learner.size(encoding)
    assert np.array_equal(sent(mask, encoding, learner) > 0, mask > 0)


@every_encoding
def test_every_encoding_keeps_the_policy(encoding):
    mask = MASK.copy()
    mask[:8] = [1e-9, -1e-9, 1e-45, 0.0, -0.0, 1e6, -1e6, 2e-8]
    received = sent(mask, encoding)
    assert np.array_equal(received > 0, mask > 0)
    assert (received.dtype, received.flags.writeable) == (np.float32, False)
    assert LEARNER.evaluate(received, 0, 2000, seed=1) == LEARNER.evaluate(mask, 0, 2000, seed=1)
    assert np.array_equal(sent(received, encoding), received)


def test_what_each_encoding_loses():
    assert sent(MASK, "scores").tobytes() == MASK.tobytes()
    assert np.array_equal(
        sent(MASK, "half")[np.abs(MASK) > 1e-7], MASK.astype(np.float16)[np.abs(MASK) > 1e-7]
    )
    for name, layer in LEARNER.tensors(sent(MASK, "int8") - MASK).items():
        step = np.abs(LEARNER.tensors(MASK)[name]).max() / 127
        assert 0.2 * step < np.abs(layer).mean() < 0.3 * step
    for layer in LEARNER.tensors(sent(MASK, "bits")).values():
        assert np.allclose(np.abs(layer), 0.25 / np.sqrt(layer.shape[1]))


@every_encoding
def test_a_wrong_length_is_refused(encoding):
    data = LEARNER.encode(MASK, encoding)
    for wrong in (b"", data[:-1], data + bytes(4)):
        with pytest.raises(ValueError, match="bytes, not"):
            LEARNER.decode(wrong, encoding)


@pytest.mark.parametrize(("encoding", "dtype"), [("scores", "<f4"), ("half", "<f2")])
@pytest.mark.parametrize("score", [np.nan, np.inf, -np.inf])
def test_scores_that_are_not_finite_are_refused(encoding, dtype, score):
    mask = MASK.astype(dtype)
    mask[-1] = score
    with pytest.raises(ValueError, match="not finite"):
        LEARNER.decode(mask.tobytes(), encoding)


def test_a_saved_mask_gives_the_policy_that_was_trained(tmp_path):
    from safetensors.numpy import load_file, save_file

    save_file(LEARNER.tensors(MASK), tmp_path / "mask")
    observations = LEARNER.suite.table(0).observations
    log_policies, _ = LEARNER.policy(MASK, 0).predict(observations)
    saved = action_probabilities(load_file(tmp_path / "mask"), observations.reshape(-1, 12, 12), 9157)
    np.testing.assert_allclose(saved, np.exp(log_policies), atol=1e-6)


def test_tensors_under_other_names_are_refused():
    prefixed = {f"task_0/{name}": layer for name, layer in LEARNER.tensors(MASK).items()}
    with pytest.raises(ValueError, match="names and shapes"):
        LEARNER.from_tensors(prefixed)

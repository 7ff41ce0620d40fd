"""A codec of the user's decides what a receiver holds and how many bytes travel, under both drivers."""

import struct

import pytest
import small
from manual import blocks_of, save_examples

import l2d2c_sim as l2
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Handle
from l2d2c_sim.live.codec import Codec
from l2d2c_sim.live.limits import Refusal
from l2d2c_sim.plugins import MTR, CustomLearner, Mask, MaskPPO, Outcome

LIVE = pytest.param({"backend": "live", "speed": 10}, marks=pytest.mark.slow)
REAL = {"learner": {"hidden": [16]}, "tasks.depth": 1, "curriculum.slots": 3}


class Tally(CustomLearner):
    """Agent 0 gains a tenth in each iteration, and a mask has a hundred bytes for each tenth."""

    inline = True

    def train(self, jobs):
        (job,) = jobs
        tenths = (job.mask.payload if job.mask else 0) + (job.agent == 0)
        return [Outcome(tenths, tenths / 10, None)]

    def evaluate(self, payload, task, episodes, seed):
        return payload / 10

    def encode(self, payload, encoding):
        return struct.pack("<h", payload) * 50 * max(1, payload)

    def decode(self, data, encoding):
        return struct.unpack_from("<h", data)[0]

    def size(self, encoding):
        return 100


class Ruinous(MaskPPO):
    def encode(self, payload, encoding):
        return bytes(1000)

    def decode(self, data, encoding):
        return self.untrained(0)


@pytest.mark.parametrize("driver", [{}, LIVE])
def test_each_mask_has_its_own_size(driver):
    changes = {"learner": {"kind": f"{__file__}:Tally"}, "agents.per_agent.1.start": "5 s"}
    run = l2.run(small.settings(agents=2), changes | {"protocol.reply_window": "2 s"}, **driver)
    assert (run.messages.query("kind == 'MTR'")["bytes"] // 100).tolist() == [1, 2, 3]


def test_a_lossy_codec_loses_again_at_each_hop_and_the_evaluator_sees_it():
    class Leaky(Tally):
        def decode(self, data, encoding):
            return super().decode(data, encoding) - 1

    # Agent 0 trains three times. Agent 1 gets its mask, never trains it, and is the only one whom 2 can ask.
    starts = {f"agents.per_agent.{agent}.start": f"{at} s" for agent, at in ((1, 31), (2, 75))}
    changes = {
        "learner": {"kind": Leaky},
        "curriculum.per_agent": {1: [0, 1, 1]},
        "evaluation.watch": [0, 1, 2],
    }
    changes |= {"faults": [{"at": "70 s", "leave": [0]}]} | starts
    icr = small.run(changes, iterations=3).icr
    assert icr.max()[["0", "1", "2"]].tolist() == pytest.approx([0.3, 0.2, 0.1])


@pytest.mark.parametrize("driver", [{}, LIVE])
def test_the_receiver_holds_what_decode_gives_and_the_sender_keeps_its_own(driver):
    changes = {"learner": {"kind": f"{__file__}:Ruinous", "hidden": [64]}, "tasks.depth": 1}
    changes |= {"agents.per_agent.1.start": "75 s", "until": "88 s", "evaluation.watch": [0, 1]}
    changes |= {"evaluation.episodes": 100, "protocol.reply_window": "2 s"}
    run = l2.run(small.settings(agents=2, iterations=8), changes, **driver)
    assert run.events.query("kind == 'adopt'")["performance"].min() > 0.2
    assert run.summary["icr"]["0"] > 0.2 > 0.1 > run.summary["icr"]["1"]
    assert (run.messages.query("kind == 'MTR'")["bytes"] // 100).unique().tolist() == [10]


def test_encode_must_give_bytes():
    class Counting(Tally):
        def encode(self, payload, encoding):
            return 100

    with pytest.raises(RunFailed, match=r"Counting\.encode must return bytes"):
        small.run({"learner": {"kind": Counting}})


def test_bytes_on_which_a_users_codec_fails_are_refused():
    plan = small.plan({"learner": {"kind": Tally}})
    codec = Codec(plan, Tally(plan.scenario, "cpu"))
    body = codec.encode(MTR(0, 0, Mask(Handle(0, 0), 0.1, 1)))[4:]
    assert codec.decode(body).mask.payload == 1
    with pytest.raises(Refusal):
        codec.decode(body[:-101] + b"\0")


def test_the_manuals_top_k_codec_changes_the_bytes_and_the_return(tmp_path):
    (example,) = (block for block in blocks_of("plugins.md") if block.file == "top_k.py")
    assert len(example.code.splitlines()) <= 30
    save_examples("plugins.md", tmp_path)
    plain, some, few = (
        l2.run("quick", REAL | changes).summary
        for changes in (
            {},
            *({"learner.kind": f"{tmp_path}/top_k.py:TopK", "learner.keep": keep} for keep in (0.1, 0.001)),
        )
    )
    sizes = [each["bytes_masks"] / each["messages"]["MTR"]["sent"] for each in (plain, some, few)]
    assert sizes[1] == pytest.approx(0.15 * sizes[0], rel=0.05) and sizes[2] < 0.01 * sizes[0]
    assert few["mean_training_return"] < plain["mean_training_return"] - 0.02

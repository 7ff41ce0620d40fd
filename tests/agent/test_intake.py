"""No override keeps a mask from verification. Agent 1 lies, agent 2 is good, and agent 0 knows nothing."""

import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.errors import ExpectationWarning
from l2d2c_sim.plugins import (
    L2D2C,
    Admit,
    Adopt,
    Attachment,
    Behaviour,
    Broadcast,
    CustomLearner,
    Mask,
    Message,
    Note,
    Outcome,
    Protocol,
    Send,
    Train,
)

SCRIPT = {1: {0: [0.9]}, 2: {0: [0.8]}}
SABOTAGE = {"adversaries": {"agents": [1], "behaviour": "sabotage"}}
VERIFY = {"protocol.verify.episodes": 5}


class GIFT(Message, frozen=True, tag=64):
    task: int
    mask: Mask


class Direct(L2D2C):
    def received(self, now, task, provider, mask):
        return [Adopt(task, mask, provider)]


class Relabelling(L2D2C):
    def received(self, now, task, provider, mask):
        return [Adopt(task, self.make_mask(task, mask.payload, mask.performance, [mask]), provider)]


class Giver(Protocol):
    """Agents 1 and 2 give their masks to agent 0, which takes whatever is claimed to be better."""

    messages = (GIFT,)

    def slot_ended(self, now, task):
        return [Send(GIFT(task, self.standing.masks[task]), [0])] if self.standing.place.agent else []

    def receive(self, now, sender, message):
        return [Adopt(message.task, message.mask, sender)]

    def accept(self, now, task, mask):
        return mask.performance > self.standing.claim(task)


def of_agent_0(run, kind):
    return run.events.query("kind == @kind and agent == 0")


def returns(run):
    return run.training.query("agent == 0")["mean_return"].tolist()


@pytest.mark.parametrize("kind", [L2D2C, Direct, Relabelling, Giver])
def test_whoever_adopts_a_mask_has_it_verified(kind):
    changes = {"protocol.kind": kind} | SABOTAGE
    trusting, wary = (small.run(changes | more, script=SCRIPT) for more in ({}, VERIFY))
    assert returns(trusting)[-1] == 0
    assert set(of_agent_0(wary, "reject")["peer"]) == {1}
    assert set(of_agent_0(wary, "adopt")["performance"]) == {0.8}
    assert returns(wary)[-1] == 0.8


def test_a_mask_under_the_receivers_own_name_is_verified_too():
    class Impostor(Behaviour):
        def tamper(self, send):
            mask = send.message.mask
            return [Send(GIFT(0, Mask(mask.handle._replace(agent=0, job=0), 0.0, -1.0)), send.receivers)]

    class Taker(Giver):
        def accept(self, now, task, mask):
            return True

    changes = {"protocol.kind": Taker, "adversaries": {"agents": [1], "behaviour": Impostor}}
    run = small.run(changes | VERIFY, agents=2)
    assert len(of_agent_0(run, "reject")) and of_agent_0(run, "adopt").empty


def test_admit_gives_only_sound_masks_with_what_they_earned():
    class Collector(Giver):
        def receive(self, now, sender, message):
            def admitted(now, mask):
                return [Note("admitted", peer=sender, detail=mask.performance)]

            return [Admit(message.task, message.mask, sender, admitted)]

    def admitted(changes):
        run = small.run({"protocol.kind": Collector} | SABOTAGE | changes, script=SCRIPT)
        return set(of_agent_0(run, "admitted")[["peer", "detail"]].itertuples(index=False))

    assert admitted({}) == {(1, "0.9"), (2, "0.8")}
    assert admitted(VERIFY) == {(2, "0.8")}


class Copier(CustomLearner):
    """Agents 0, 1 and 2 earn 0.5, 0.9 and 0.8, and count the masks that are handed to their jobs."""

    inline = True
    statistics = ("handed",)

    def train(self, jobs):
        (job,) = jobs
        earned = [0.5, 0.9, 0.8][job.agent]
        return [Outcome(earned, earned, None, (sum(map(len, job.inputs)),))]

    def evaluate(self, payload, task, episodes, seed):
        return payload

    def encode(self, payload, encoding):
        return repr(payload).encode()

    def decode(self, data, encoding):
        return float(data)

    def size(self, encoding):
        return 3


class PARCEL(Message, frozen=True, tag=65):
    masks: list[Mask]

    def __len__(self):
        return len(self.masks)


@pytest.mark.parametrize("packed", [list, PARCEL])
def test_masks_that_go_into_training_must_do_better_than_the_agents_own(packed):
    class Halver(Behaviour):
        def payload_sent(self, task, payload):
            return payload / 2

    class Mixer(Giver):
        gifts = ()

        def receive(self, now, sender, message):
            self.gifts = [*self.gifts, message.mask]

        def train(self, now, task):
            gifts, self.gifts = self.gifts, ()
            return [Train((packed(list(gifts)),))]

    changes = {"protocol.kind": Mixer, "learner": {"kind": Copier}, "agents.per_agent.0.start": "5 s"}
    changes |= {"adversaries": {"agents": [1], "behaviour": Halver}}
    handed = [
        small.run(changes | more, iterations=2).training.query("agent == 0")["handed"].tolist()
        for more in ({}, VERIFY)
    ]
    assert handed == [[0, 2], [0, 1]]


@pytest.mark.parametrize("key", ["kind", "discovery"])
def test_an_empty_subclass_keeps_the_check_of_liveness(key):
    class Same(L2D2C if key == "kind" else Broadcast):
        pass

    plain, same = (small.run({"expect.liveness": "1 s"} | each) for each in ({}, {f"protocol.{key}": Same}))
    assert same.summary["expectations"] == plain.summary["expectations"]
    assert same.summary["expectations"][0]["actual"].startswith("it held")


def test_a_subclass_that_never_adopts_breaks_liveness():
    class Deaf(L2D2C):
        def accept(self, now, task, mask):
            return False

    with pytest.warns(ExpectationWarning, match="still asking"):
        l2.run(small.settings(iterations=20), {"protocol.kind": Deaf, "expect.liveness": "1 s"})


def test_a_mask_made_from_nothing_breaks_provenance():
    class Forger(L2D2C):
        def slot_ended(self, now, task):
            return [Adopt(task, self.make_mask(task, self.learner.untrained(task), 5.0, sources=[]))]

    with pytest.warns(ExpectationWarning, match="provenance"):
        l2.run(small.settings(), {"protocol.kind": Forger})


@pytest.mark.parametrize(("behaviour", "senders"), [("sabotage", {0, 1, 2}), ("withhold", {0, 2})])
def test_adversaries_can_send_bulk_data_that_is_no_mask(behaviour, senders):
    class BLOB(Message, frozen=True, tag=64):
        data: Attachment

    class Bulky(Protocol):
        messages = (BLOB,)

        def slot_ended(self, now, task):
            return [Send(BLOB(Attachment(1000, None)), self.standing.members.online())]

    run = small.run({"protocol.kind": Bulky, "adversaries": {"agents": [1], "behaviour": behaviour}})
    assert set(run.messages["sender"]) == senders
    assert any("no masks to forge" in warning for warning in run.summary["warnings"])


class Pruning(L2D2C):
    def serve(self, now, asker, task):
        mask = self.standing.masks[task]
        return Mask(
            mask.handle, mask.performance, self.learner.from_tensors(self.learner.tensors(mask.payload))
        )


class Scaling(L2D2C):
    def received(self, now, task, provider, mask):
        return [Adopt(task, self.make_mask(task, mask.payload * 0.99, mask.performance, [mask]), provider)]


@pytest.mark.parametrize(("kind", "edits"), [(Pruning, True), (Scaling, True), (Relabelling, False)])
def test_a_stand_in_says_that_it_cannot_judge_edited_masks(kind, edits):
    run = small.run({"protocol.kind": kind} | VERIFY)
    assert any("edited masks" in warning for warning in run.summary["warnings"]) == edits

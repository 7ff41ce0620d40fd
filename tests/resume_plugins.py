"""A quick learner whose every result depends on all that its job holds, and protocols that use the rest."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from l2d2c_sim.plugins import (
    L2D2C,
    Adopt,
    Attachment,
    CustomLearner,
    Evaluate,
    Mask,
    Measured,
    Message,
    Outcome,
    Protocol,
    Rollout,
    Send,
    Train,
)

jobs_done = Counter()  # by agent
noise = {"payload": 0.0}  # a test makes the learner unrepeatable with this


class Weights(NamedTuple):
    """`encode` keeps only the first field."""

    values: np.ndarray
    age: int


class Mixer(CustomLearner):
    make = Weights

    def train(self, jobs):
        return [self._iterate(job) for job in jobs]

    def _iterate(self, job):
        jobs_done[job.agent] += 1
        state = job.state or {"momentum": np.zeros(4)}
        start = job.mask.payload if job.mask else Weights(np.zeros(4), 0)
        taken = [mask.payload.values for mask in job.held.values()]
        taken += [each.payload.values if isinstance(each, Mask) else each.content for each in job.inputs]
        state["momentum"] += np.random.default_rng(job.seed).random(4) + np.sin(sum(taken))
        values = np.cos(start.values + state["momentum"] + start.age)
        return Outcome(
            self.make(values + noise["payload"], start.age + 1),
            float(values[0] ** 2),
            state,
            attachment=Attachment(32, values * 3),
            rollout=Rollout(values * 2, values, values, values > 0) if job.keep_rollout else None,
            extra_steps=100 * int(values[1] > 0.9),
        )

    def evaluate(self, payload, task, episodes, seed):
        return float(payload.values[seed % 4] ** 2)

    def encode(self, payload, encoding):
        return payload.values.astype("<f8" if encoding == "scores" else "<f2").tobytes()

    def decode(self, data, encoding):
        return self.make(np.frombuffer(data, "<f8" if encoding == "scores" else "<f2").astype(float), 0)

    def size(self, encoding):
        return 32


class Opaque(Mixer):
    """Its payloads are objects, which cannot be stored."""

    class make:
        def __init__(self, values, age):
            self.values, self.age = values, age


class Verifying(L2D2C):
    def received(self, now, task, provider, mask):
        def decide(now, mean_return):
            return [Adopt(task, mask, provider)] if mean_return > 0.3 else []

        return [Evaluate(task, mask, 1, decide)]


class Composing(L2D2C):
    """Reads every rollout, and trains with the masks that it has fetched."""

    keeps_rollouts = True
    fetched, seen = (), 0.0

    def received(self, now, task, provider, mask):
        self.fetched = (*self.fetched[-1:], mask)
        return []

    def iteration_ended(self, now, task, outcome):
        self.seen += outcome.rollout.observations.sum()
        return [Measured("seen", self.seen)]

    def train(self, now, task):
        return [*(self.ask(now, task) if self.seen > 0 else ()), Train(self.fetched)]


class SHARE(Message, frozen=True, tag=64):
    task: int
    mask: Mask


class Averaging(Protocol):
    """Reads payloads, and sends the masks that it makes of them."""

    messages = (SHARE,)
    one_curriculum = True
    made = None

    def iteration_ended(self, now, task, outcome):
        place = self.standing.place
        message = self.made or SHARE(task, self.standing.masks[task])
        self.made = None
        return [Send(message, [(place.agent + 1) % place.scenario.agents.count])]

    def receive(self, now, sender, message):
        if (own := self.standing.masks.get(message.task)) is None:
            return []
        mean = self.learner.make((own.payload.values + message.mask.payload.values) / 2, 0)
        made = self.make_mask(message.task, mean, abs(mean.values[0]), [own, message.mask])
        self.made = SHARE(message.task, made)
        return [Adopt(message.task, made)]


class HALF(Message, frozen=True, tag=65):
    attachment: Attachment


class InParts(Protocol):
    """Sends an attachment in the middle of each iteration, and ends it with the last that came."""

    messages = (HALF,)
    last = ()

    def train(self, now, task):
        return [Train(share=0.5, then=self._halfway)]

    def _halfway(self, now, outcome):
        place = self.standing.place
        following = (place.agent + 1) % place.scenario.agents.count
        return [Send(HALF(outcome.attachment), [following]), Train(self.last, share=0.5)]

    def receive(self, now, sender, message):
        self.last = (message.attachment,)
        return []

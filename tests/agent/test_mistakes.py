"""A plug-in's mistake ends the run at once, with the class, the callback, the agent and the time."""

import math

import numpy as np
import pytest
import small

import l2d2c_sim as l2
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.plugins import (
    L2D2C,
    SECOND,
    Adopt,
    Adopted,
    Behaviour,
    Discovery,
    Message,
    Note,
    Send,
    SetTimer,
    Train,
)


class HELLO(Message, frozen=True, tag=64):
    content: int = 0


class UNLISTED(Message, frozen=True, tag=65):
    pass


class Greeter(L2D2C):
    messages = (HELLO,)


def ending_slots_with(result):
    """Give a protocol whose agent 1 returns `result(self)` when its first slot ends, at 10 s."""

    class Mine(Greeter):
        def slot_ended(self, now, task):
            return result(self) if self.standing.place.agent == 1 else []

        def remind(self, now):
            return [Note("reminded")]

    return Mine


class Polling(L2D2C):
    delay, timers = 0, 1

    def slot_ended(self, now, task):
        return self.poll(now) if self.standing.place.agent == 1 else []

    def poll(self, now):
        return [SetTimer(self.delay, self.poll)] * self.timers


class InSeconds(Polling):
    delay = 5


class Doubling(Polling):
    timers = 2


class Overdue(Polling):
    delay = -SECOND


class Echo(Greeter):
    def slot_ended(self, now, task):
        return [Send(HELLO(), [1])]

    def receive(self, now, sender, message):
        return [Send(message, [1])]


class Fussy(L2D2C):
    def choose(self, now, task, offers):
        return offers[0]


class Unmade(L2D2C):
    def __init__(self, standing):
        super().__init__(standing)
        self.share = 1 / standing.place.agent


class Far(Discovery):
    def targets(self, query):
        return [self.standing.place.agent + 1]


class Ticking(Discovery):
    def start(self, now):
        return [SetTimer(SECOND, ("tick",))]

    def timer(self, now, tag):
        return [SetTimer(0, tag)]


class Clumsy(Behaviour):
    def shown(self):
        return []


def failure(changes, **options):
    with pytest.raises(RunFailed) as caught:
        l2.run(small.settings(), changes, **options)
    return caught.value


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (lambda me: [SetTimer(-1, me.remind)], "for remind with a delay of -1"),
        (lambda me: [SetTimer(math.nan, me.remind)], "delay of nan"),
        (lambda me: [SetTimer(math.inf, me.remind)], "delay of inf"),
        (lambda me: [SetTimer("5 s", me.remind)], "delay of '5 s'"),
        (lambda me: [SetTimer(SECOND, me.remind(0))], "the method that it is to call"),
        (lambda me: Send(HELLO(), [0]), "a list of actions"),
        (lambda me: True, "a list of actions"),
        (lambda me: [HELLO()], "Send(message, receivers)"),
        (lambda me: [[Send(HELLO(), [0])]], "no action"),
        (lambda me: [Send(HELLO, [0])], "no Message"),
        (lambda me: [Send(UNLISTED(), [0])], "do not list"),
        (lambda me: [Send(HELLO(object()), [0])], "HELLO cannot be sent"),
        (lambda me: [Send(HELLO(), 0)], "a list of agents"),
        (lambda me: [Send(HELLO(), [3])], "agent 3, and the ids go from 0 to 2"),
        (lambda me: [Send(HELLO(), [-1])], "agent -1"),
        (lambda me: [Adopt(0, None)], "as its mask"),
        (lambda me: [Adopt(2, me.standing.masks[0])], "the task 2"),
        (lambda me: [Adopted(0, 0, me.standing.masks[0], 0.0)], "no action"),
        (lambda me: [Note("leave", detail="the coalition")], "noted 'leave'"),
        (lambda me: [Note("adopt", 0)], "noted 'adopt'"),
        (lambda me: [Train(share=-1)], "share of -1"),
        (lambda me: me.standing.masks[1], "raised KeyError"),
    ],
)
def test_a_bad_action_is_named_with_the_hook_that_returned_it(result, words):
    message = str(failure({"protocol.kind": ending_slots_with(result)}))
    assert message.startswith("at 10 s, Mine.slot_ended of agent 1 ") and words in message


@pytest.mark.parametrize(
    ("changes", "where", "words"),
    [
        ({"protocol.kind": Polling}, "at 10 s, Polling.poll of agent 1", "cannot move"),
        ({"protocol.kind": InSeconds}, "InSeconds.poll of agent 1", "nanoseconds"),
        ({"protocol.kind": Doubling}, "at 10 s, Doubling.poll of agent 1", "cannot move"),
        ({"protocol.kind": Echo}, "at 10 s, Echo.receive of agent 1", "cannot move"),
        ({"protocol.kind": Fussy}, "at 10.2 s, Fussy.choose of agent 1", "a list of Offer"),
        ({"protocol.kind": Unmade}, "at 0 s, Unmade.__init__ of agent 0", "ZeroDivisionError"),
        ({"protocol.discovery": Far}, "at 0 s, Far.targets of agent 2", "named agent 3"),
        ({"protocol.discovery": Ticking}, "at 1 s, Ticking.timer of agent 0", "cannot move"),
        ({"adversaries": {"agents": [2], "behaviour": Clumsy}}, "Clumsy.shown of agent 2", "Mapping"),
    ],
)
def test_each_kind_of_plug_in_is_checked(changes, where, words):
    message = str(failure(changes))
    assert where in message and words in message


def test_an_exception_keeps_its_line_and_its_traceback():
    error = failure({"protocol.kind": Unmade})
    assert "test_mistakes.py, line" in str(error) and isinstance(error.__cause__, ZeroDivisionError)


def test_what_is_only_written_another_way_runs():
    def loosely(me):
        yield SetTimer(0.5 * SECOND, me.remind)
        yield SetTimer(0, lambda now: None)
        yield Send(HELLO(), np.array([0, 2]))

    result = small.run({"protocol.kind": ending_slots_with(loosely)}, iterations=2)
    assert result.events.query("kind == 'reminded'")["time_s"].tolist() == [10.5]
    assert result.summary["messages"]["HELLO"]["delivered"] == 4


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "words"), [(Polling, "cannot move"), (Overdue, "delay of -1000000000")])
def test_live_agents_name_a_mistake_too(kind, words):
    message = str(failure({"protocol.kind": kind}, backend="live", speed=10))
    assert (
        " s, " in message and f"{kind.__name__}." in message and "of agent 1" in message and words in message
    )

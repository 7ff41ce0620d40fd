"""A user's protocol, discovery or behaviour is checked at each call, so that a mistake has a name.

Only methods that a user wrote are wrapped, so the built-in methods pay nothing. Each must return what the
method that it overrides is annotated to return.
"""

import math
import reprlib
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from inspect import isfunction
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from msgspec.structs import fields, replace

from l2d2c_sim.agent.actions import Actions, Admit, Adopt, Evaluate, Forget, Train
from l2d2c_sim.agent.messages import Message
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.agent.wire import measure
from l2d2c_sim.core.errors import BadInput, PluginMistake, RunFailed
from l2d2c_sim.core.node import Action, Send, SetTimer
from l2d2c_sim.core.records import RESERVED_KINDS, Measured, Note, QueryStep

# A callback that calls itself again this soon, this many times over, holds the clock still.
INSTANT = 10_000  # in nanoseconds
MAX_INSTANT_CALLS = 10_000

_GIVE_AGENTS = ("targets", "probes", "missed")
_NUMBERS: dict[type, type] = {int: Integral, float: Real}  # NumPy's numbers are among these.

Part = TypeVar("Part")


def checked(kind: Callable[[Standing], Part], standing: Standing) -> Part:
    """Make a part of an agent, whose user-written hooks raise `PluginMistake` when they go wrong."""
    assert isinstance(kind, type)
    part: Part
    if _is_built_in(kind):
        part = kind(standing)
        return part
    checker = _Checker(kind, standing)
    part = checker.call("__init__", kind, standing)
    checker.part = part
    for name, returns in _overridden(kind).items():
        setattr(part, name, _Hook(checker, name, getattr(part, name), returns))
    return part


class _Wrong(Exception):
    """What a hook returned, and why that will not do."""


@dataclass(slots=True)
class _Chain:
    """The count of the calls that have followed from one, with no time between them."""

    calls: int = 0


@dataclass(slots=True, eq=False)
class _Hook:
    """A user's function, in place of which the agent calls this."""

    checker: "_Checker"
    name: str
    function: Callable[..., Any]
    returns: Any = Actions
    chain: _Chain | None = None

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.checker.call(self.name, self._checked, *arguments, **named)

    def _checked(self, *arguments: Any, **named: Any) -> Any:
        checker, result = self.checker, self.function(*arguments, **named)
        if isinstance(result, Iterator):
            result = list(result)
        if self.returns in (Actions, list[Action]):
            actions = checker.actions(result, self.chain or _Chain())
            checker.follow_echoes(arguments, actions)
            return actions
        if self.name in _GIVE_AGENTS:
            return checker.agents(result)
        if not _fits(result, self.returns):
            raise _Wrong(f"returned {_shown(result)}, where it must return {_type_name(self.returns)}")
        if self.name == "handlers":
            return {kind: checker.callback(handler) for kind, handler in result.items()}
        return result


class _Checker:
    """Checks the calls of one part of one agent."""

    def __init__(self, kind: type, standing: Standing) -> None:
        self.part: Any = None
        self._kind, self._standing = kind, standing
        self._echoes = _Chain()

    def call(self, name: str, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except (RunFailed, BadInput, MemoryError):
            raise
        except _Wrong as wrong:
            raise self._mistake(name, f"{wrong}.") from None
        except Exception as error:
            raise self._mistake(name, f"raised {type(error).__name__}: {error}{self._line(error)}") from error

    def actions(self, result: Any, chain: _Chain) -> list[Any]:
        if result is None:
            return []
        if not isinstance(result, list | tuple):
            raise _Wrong(f"returned {_shown(result)}, where it must return a list of actions")
        return [self._action(action, chain) for action in result]

    def follow_echoes(self, arguments: tuple[Any, ...], actions: list[Any]) -> None:
        """What an agent sends to itself takes no time, so it must not answer itself for ever."""
        agent = self._standing.place.agent
        if len(arguments) == 3 and isinstance(arguments[2], Message) and arguments[1] == agent:
            answers = any(isinstance(action, Send) and agent in action.receivers for action in actions)
            self._echoes = _go_on(self._echoes) if answers else _Chain()

    def agents(self, given: Any) -> list[int]:
        if not _fits(given, list[int]):
            raise _Wrong(f"gave {_shown(given)}, where a list of agents' ids is needed")
        hosts = self._standing.place.scenario.hosts
        for agent in given:
            if not 0 <= agent < hosts:
                raise _Wrong(f"named agent {agent}, and the ids go from 0 to {hosts - 1}")
        return [int(agent) for agent in given]

    def callback(self, function: Any, chain: _Chain | None = None) -> Any:
        inner = function
        while isinstance(inner, partial):
            inner = inner.func
        if isinstance(inner, _Hook):
            function = function.function if function is inner else function
            return _Hook(self, inner.name, function, chain=chain or inner.chain)
        name = getattr(inner, "__name__", type(inner).__name__)
        return function if _is_built_in(inner) else _Hook(self, name, function, chain=chain)

    def _action(self, action: Any, chain: _Chain) -> Any:
        if isinstance(action, Send):
            return Send(self._message(action.message), self.agents(action.receivers))
        if isinstance(action, SetTimer):
            return self._timer(action, chain)
        if isinstance(action, Adopt | Admit | Forget | Train | Evaluate):
            return self._work(action, chain)
        if isinstance(action, Note) and action.kind in RESERVED_KINDS:
            raise _Wrong(f"noted '{action.kind}', which only the simulator may. Give the note another kind")
        if not isinstance(action, Note | Measured | QueryStep):
            advice = ". Send it with Send(message, receivers)" * isinstance(action, Message)
            raise _Wrong(f"returned {_shown(action)} in its list, and that is no action{advice}")
        return action

    def _message(self, message: Any) -> Any:
        if not isinstance(message, Message):
            raise _Wrong(f"sent {_shown(message)}, which is no Message")
        if type(message) not in self._standing.place.message_kinds:
            raise _Wrong(f"sent a {type(message).__name__}, and its `messages` do not list that class")
        try:
            measure(message, lambda mask: 0)
        except RunFailed as error:
            raise _Wrong(f"returned a Send, but {str(error).rstrip('.')}") from None
        return message

    def _timer(self, timer: SetTimer, chain: _Chain) -> SetTimer:
        delay, tag = timer.delay, timer.tag
        if isinstance(tag, tuple) and (
            hook := getattr(getattr(self.part, "discovery", self.part), "timer", None)
        ):
            tag = _Hook(self, "timer", lambda now: hook(now, timer.tag))
        if not callable(tag):
            raise _Wrong(f"set a timer with {_shown(tag)}. Give SetTimer the method that it is to call")
        if not _is_amount(delay):
            name = getattr(self.callback(tag), "name", "a callback")
            raise _Wrong(
                f"set a timer for {name} with a delay of {_shown(delay)}. A delay is a number of "
                "nanoseconds from now, and 0 or more"
            )
        return SetTimer(round(delay), self.callback(tag, _go_on(chain) if delay < INSTANT else _Chain()))

    def _work(self, action: Any, chain: _Chain) -> Any:
        name, tasks = type(action).__name__, len(self._standing.place.floors)
        for field, wanted in _field_types(action.__class__):
            if not _fits(value := getattr(action, field), wanted):
                raise _Wrong(
                    f"gave {name} {_shown(value)} as its {field}, which must be {_type_name(wanted)}"
                )
        if action.task is not None and not 0 <= action.task < tasks:
            raise _Wrong(f"gave {name} the task {action.task}, and the tasks go from 0 to {tasks - 1}")
        if isinstance(action, Train) and not _is_amount(action.share):
            raise _Wrong(f"gave Train a share of {action.share}, which must be 0 or more")
        if isinstance(action, Forget) and self._standing.store.is_shared:
            raise _Wrong("returned Forget, and this learner has one network for all tasks, with no masks")
        if isinstance(action, Evaluate) and action.episodes < 1:
            raise _Wrong(f"gave Evaluate {action.episodes} episodes, and it needs 1 or more")
        if getattr(action, "then", None) is None:
            return action
        is_instant = isinstance(action, Admit) or (isinstance(action, Train) and not action.share)
        return replace(action, then=self.callback(action.then, _go_on(chain) if is_instant else _Chain()))

    def _mistake(self, name: str, problem: str) -> PluginMistake:
        return PluginMistake(f"{self._kind.__name__}.{name} of agent {self._standing.place.agent} {problem}")

    def _line(self, error: Exception) -> str:
        """Name the last line of the user's own on the way to the error."""
        files = {
            member.__code__.co_filename
            for kind in self._kind.__mro__
            if not _is_built_in(kind)
            for member in filter(isfunction, vars(kind).values())
        }
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


def _go_on(chain: _Chain) -> _Chain:
    chain.calls += 1
    if chain.calls > MAX_INSTANT_CALLS:
        raise _Wrong(
            f"has been called back {MAX_INSTANT_CALLS:,} times with next to no delay, so the clock cannot "
            "move. Delays are in nanoseconds: to wait a second, write SetTimer(SECOND, …)"
        )
    return chain


def _is_built_in(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("l2d2c_sim.")


@cache
def _overridden(kind: type) -> dict[str, Any]:
    """Give each hook that a user's class overrides, and what it is to return."""
    hooks = {
        name: member.__annotations__.get("return", Any)
        for base in reversed(kind.__mro__)
        if _is_built_in(base)
        for name, member in vars(base).items()
        if isfunction(member) and not name.startswith("_")
    }
    return {name: returns for name, returns in hooks.items() if not _is_built_in(getattr(kind, name))}


@cache
def _field_types(kind: Any) -> list[tuple[str, Any]]:
    return [(field.name, field.type) for field in fields(kind)]


def _fits(value: Any, wanted: Any) -> bool:
    """This is lenient where nothing can go wrong: any collection is a list, and any value is a truth."""
    origin, parts = get_origin(wanted) or wanted, get_args(wanted)
    if origin is UnionType:
        return any(_fits(value, part) for part in parts)
    if wanted in (Any, bool, None) or not isinstance(origin, type):
        return True
    if issubclass(origin, Mapping):
        return isinstance(value, Mapping)
    if parts and issubclass(origin, Iterable):
        is_collection = isinstance(value, Iterable) and not isinstance(value, str | Iterator)
        return is_collection and all(_fits(item, parts[0]) for item in value)
    return isinstance(value, _NUMBERS.get(origin, origin))


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def _type_name(wanted: Any) -> str:
    origin, parts = get_origin(wanted) or wanted, get_args(wanted)
    if origin is UnionType:
        return " or ".join(map(_type_name, parts))
    if parts and issubclass(origin, Iterable) and not issubclass(origin, Mapping):
        return f"a list of {getattr(parts[0], '__name__', 'values')}"
    return "None" if origin is NoneType else f"a value of the type {origin.__name__}"


def _shown(value: Any) -> str:
    return reprlib.repr(value)

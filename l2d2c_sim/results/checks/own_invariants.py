"""Invariants that a protocol brings for itself."""

import reprlib
from collections.abc import Callable, Mapping
from inspect import cleandoc
from typing import Any

from l2d2c_sim.core.errors import BadSetting, RunFailed
from l2d2c_sim.core.records import Record
from l2d2c_sim.core.time import seconds
from l2d2c_sim.results.store.summary import Verdict

# Each agent that differs has its protocol's class and settings here, and None stands for the rest.
Protocols = Mapping[int | None, tuple[type, Any]]


class Invariant:
    """A protocol lists such a class in its `invariants`. The docstring of the class states the rule.

    One instance follows all honest agents of that protocol through a run, so it may compare them.
    """

    settings_of: Callable[[int], Any]
    """This gives an agent's keys of `protocol`."""

    def check(self, now: int, agent: int, record: Record) -> str | None:
        """Give None while the rule holds, and otherwise say what happened.

        The records come in order of time: `Trained`, `Adopted`, `QueryStep`, and the protocol's own `Note`
        and `Measured`. The first breach is reported as `invariant.NAME`.
        """
        raise NotImplementedError("it has no method `check`")


def invariants_of(protocol: type) -> list[type[Invariant]]:
    """A protocol keeps its parents' invariants, so that a subclass cannot drop one by accident."""
    kinds: list[Any] = []
    for parent in reversed(protocol.__mro__):
        listed = vars(parent).get("invariants", ())
        kinds += listed if isinstance(listed, tuple | list) else [None]
    if not all(isinstance(kind, type) and issubclass(kind, Invariant) for kind in kinds):
        problem = "must be a tuple of subclasses of l2d2c_sim.plugins.Invariant, such as (MyRule,)."
        raise BadSetting("protocol.kind", f"{protocol.__name__}.invariants {problem}")
    return list(dict.fromkeys(kinds))


class OwnInvariants:
    """This observer shows each record to the invariants of its agent, until they break."""

    def __init__(self, protocols: Protocols) -> None:
        listed = {agent: invariants_of(protocol) for agent, (protocol, _) in protocols.items()}
        self.all = {kind: kind() for kinds in listed.values() for kind in kinds}
        self._binding = {agent: [self.all[kind] for kind in kinds] for agent, kinds in listed.items()}
        self._breaches: dict[type, str] = {}
        for invariant in self.all.values():
            invariant.settings_of = lambda agent: protocols.get(agent, protocols[None])[1]

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if agent is None:
            return
        for invariant in self._binding.get(agent, self._binding[None]):
            if type(invariant) not in self._breaches and (what := _checked(invariant, now, agent, record)):
                self._breaches[type(invariant)] = f"at {seconds(now):.6g} s {what}"

    def broken(self) -> list[Verdict]:
        return [
            Verdict(name=f"invariant.{kind.__name__}", expected=_rule(kind), actual=what, met=False)
            for kind, what in self._breaches.items()
        ]


def _checked(invariant: Invariant, now: int, agent: int, record: Record) -> str | None:
    try:
        what: object = invariant.check(now, agent, record)
    except Exception as error:
        problem = f"raised {type(error).__name__}: {error}"
    else:
        if what is None or (isinstance(what, str) and what):
            return what
        # False could mean either "it does not hold" or "nothing is wrong".
        problem = f"gave {reprlib.repr(what)}. It must give None, or a text that says what broke the rule"
    place = f"for a {type(record).__name__} of agent {agent} at {seconds(now):.6g} s"
    raise RunFailed(f"{type(invariant).__name__}.check, {place}, {problem}.")


def _rule(kind: type) -> str:
    return " ".join(cleandoc(kind.__doc__ or "that it holds").partition("\n\n")[0].split()).rstrip(".")

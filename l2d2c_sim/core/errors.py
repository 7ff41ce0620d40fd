"""The errors that users see as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

from l2d2c_sim.core.time import seconds


class BadInput(ValueError):
    """Input that cannot be used. The message names the place, the cause and what would be right."""


class BadSetting(BadInput):
    """A scenario key that does not fit the rest. Whoever loaded the scenario adds its file and line."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class RunFailed(RuntimeError):
    """The input was fine, and the run could not be brought to its end."""


class PluginMistake(RunFailed):
    """A user's class has gone wrong inside an agent. Only the driver knows the time of every such call."""

    def at(self, now: int) -> RunFailed:
        failure = RunFailed(f"at {seconds(now):,.6g} s, {self}")
        failure.__cause__ = self.__cause__
        return failure


class ExpectationWarning(UserWarning):
    """A run has ended, and broke an expectation or an invariant."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Offer the closest choice, or else list them all."""
    names = sorted(choices)
    by_lower_case = {name.lower(): name for name in names}
    close = get_close_matches(word.lower(), by_lower_case, n=1)
    if close:
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    return f"Choose from: {', '.join(names[:30])}{', …' if len(names) > 30 else ''}."

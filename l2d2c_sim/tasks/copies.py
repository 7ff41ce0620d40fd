"""Copies of one task that take their steps side by side."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from weakref import finalize

import numpy as np

if TYPE_CHECKING:
    from gymnasium import Env


class Stepped(NamedTuple):
    """What one step brought, for each copy that took it."""

    rewards: Sequence[float]
    terminated: Sequence[bool]
    truncated: Sequence[bool]
    cut_short: dict[int, np.ndarray]  # by copy, the last row of an episode that was only truncated


class Copies(Protocol):
    """Each has an episode in progress. One that ends is followed at once by another, which costs no step."""

    seen: np.ndarray  # each copy's row, padded and not yet scaled

    def step(self, actions: np.ndarray, which: Sequence[int]) -> Stepped:
        """Those copies take those actions, which are in the task's own units."""

    def successes(self) -> list[bool | None]:
        """What each copy of the last step said of success. None if it said nothing."""


def as_number(reward: Any) -> float:
    """A reward that was worked out from a Box action is often an array of one number."""
    return float(reward.item() if isinstance(reward, np.ndarray) else reward)


def success_in(info: Any) -> Any:
    return info.get("success", info.get("is_success")) if isinstance(info, Mapping) else None


class SerialCopies:
    """Steps one environment after another. They are closed with the last reference to it."""

    def __init__(self, make: Callable[[], "Env[Any, Any]"], seeds: Sequence[int], precision: type) -> None:
        self._envs = [make() for _ in seeds]
        finalize(self, _close, self._envs)
        firsts = [env.reset(seed=seed)[0].ravel() for env, seed in zip(self._envs, seeds, strict=True)]
        self.seen: np.ndarray = np.array(firsts, np.result_type(precision, firsts[0]))
        self._infos: list[Any] = []

    def step(self, actions: np.ndarray, which: Sequence[int]) -> Stepped:
        envs, seen = self._envs, self.seen
        rewards, terminations, truncations, cut_short, self._infos = [], [], [], {}, []
        for copy, action in zip(which, actions, strict=True):
            row, reward, terminated, truncated, info = envs[copy].step(action)
            if terminated or truncated:
                if not terminated:
                    cut_short[copy] = row
                info = {"success": success_in(info)}  # the reset may clear the dict that it gave
                row = envs[copy].reset()[0]
            seen[copy] = row
            rewards.append(as_number(reward))
            terminations.append(bool(terminated))
            truncations.append(bool(truncated))
            self._infos.append(info)
        return Stepped(rewards, terminations, truncations, cut_short)

    def successes(self) -> list[bool | None]:
        return [None if said is None else bool(np.all(said)) for said in map(success_in, self._infos)]


def _close(envs: Sequence["Env[Any, Any]"]) -> None:
    for env in envs:
        env.close()

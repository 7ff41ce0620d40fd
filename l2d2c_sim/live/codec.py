"""Messages to frames and back. Nothing that fails a check here reaches a node."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from l2d2c_sim.agent.messages import MTR, Message
from l2d2c_sim.agent.wire import Decoder, carries_masks, frame, map_masks, measure
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.live.handshake import Addresses
from l2d2c_sim.live.limits import Refusal
from l2d2c_sim.plan.plan import Plan

MAX_PERFORMANCE = 1e100  # so that no sum of performances overflows

_MASK_ENVELOPE_BYTES = 128
# A method's own message may hold a mask for each task, or this many if that is more, and this much else.
MASKS_PER_MESSAGE, _OTHER_BYTES = 64, 2**20


class Codec:
    """One agent's encoder and decoder, for the kinds of message that its scenario has."""

    def __init__(self, plan: Plan, learner: Learner) -> None:
        scenario = plan.scenario
        self._learner, self._encoding = learner, scenario.protocol.mask_encoding
        self._mask_bytes = learner.size(self._encoding)
        self.mask_frame_limit = self._mask_bytes + _MASK_ENVELOPE_BYTES
        if any(carries_masks(kind) and kind is not MTR for kind in plan.message_kinds):
            most = max(MASKS_PER_MESSAGE, scenario.tasks.total)
            self.mask_frame_limit = min(most * self.mask_frame_limit + _OTHER_BYTES, 2**32 - 1)
        self._decoder = Decoder([*plan.message_kinds, Addresses])
        agents, tasks = scenario.hosts, scenario.tasks.total
        agent, task, count = _below(agents), _below(tasks), _below(2**63)
        # By a field's name, so that they hold for users' messages too.
        self._rules: dict[str, Callable[[Any], bool]] = {
            **dict.fromkeys(("agent", "provider", "newcomer"), agent),
            **dict.fromkeys(("incarnation", "query", "request", "lifetime_ms"), count),
            **dict.fromkeys(("failed", "online", "offline"), _each(agent, agents)),
            "task": task,
            "performance": _is_performance,
            "claims": _each(lambda claim: task(claim[0]) and _is_performance(claim[1]), tasks),
            "handle": lambda handle: agent(handle.agent) and count(abs(handle.job)),
            "known": _each(lambda row: agent(row[0]) and row[1].is_callable and count(row[2]), agents),
        }

    def size(self, message: Message) -> int:
        _, size, has_masks = measure(message, self._mask_bytes)
        name = type(message).__name__
        if has_masks and not carries_masks(type(message)):
            raise RunFailed(
                f"a {name} holds a mask that its receiver could not read. Give that field the type Mask."
            )
        if has_masks and size > self.mask_frame_limit:
            raise RunFailed(
                f"a {name} has {size:,} bytes, and the limit is {self.mask_frame_limit:,}. Split it."
            )
        return size

    def encode(self, message: Message) -> bytes:
        return frame(map_masks(message, self._closed) if carries_masks(type(message)) else message)

    def decode(self, body: bytes) -> Message:
        try:
            message = self._decoder.decode(body)
        except ValueError as error:
            raise Refusal("malformed", str(error)) from None
        self._check(type(message).__name__, message)
        opened: Message = map_masks(message, self._opened) if carries_masks(type(message)) else message
        return opened

    def _check(self, name: str, value: Any) -> None:
        if isinstance(value, Mask) and not isinstance(value.payload, bytes):
            raise Refusal("malformed", f"a mask of its {name} has no bytes")
        if isinstance(value, Struct):
            for field in value.__struct_fields__:
                content = getattr(value, field)
                if not self._passes(field, content):
                    raise Refusal("range", f"the {field} of its {name} is out of range")
                self._check(name, content)
        elif isinstance(value, tuple | list | frozenset | set | dict):
            for item in value.items() if isinstance(value, dict) else value:
                self._check(name, item)
        elif isinstance(value, float) and math.isnan(value):
            raise Refusal("range", f"its {name} holds a NaN")

    def _passes(self, field: str, content: Any) -> bool:
        try:
            return content is None or field not in self._rules or self._rules[field](content)
        except (TypeError, AttributeError, LookupError):  # a user's field of this name and another type
            return True

    def _closed(self, mask: Mask) -> Mask:
        data = self._learner.encode(mask.payload, self._encoding)
        # A stand-in's is shorter than the real one.
        return Mask(mask.handle, mask.performance, data.ljust(self._mask_bytes, b"\0"))

    def _opened(self, mask: Mask) -> Mask:
        if len(mask.payload) != self._mask_bytes:
            raise Refusal("mask", f"its mask has {len(mask.payload):,} bytes, not {self._mask_bytes:,}")
        try:
            payload = self._learner.decode(mask.payload, self._encoding)
        except ValueError as error:
            raise Refusal("mask", str(error).rstrip(".")) from None
        if not all(np.isfinite(tensor).all() for tensor in self._learner.tensors(payload).values()):
            raise Refusal("mask", "its mask holds numbers that are not finite")
        return Mask(mask.handle._replace(encoding=self._encoding), mask.performance, payload)


def _is_performance(value: float) -> bool:
    return abs(value) <= MAX_PERFORMANCE


def _below(limit: int) -> Callable[[int], bool]:
    return lambda number: 0 <= number < limit


def _each(rule: Callable[[Any], bool], most: int) -> Callable[[Any], bool]:
    return lambda items: len(items) <= most and all(map(rule, items))

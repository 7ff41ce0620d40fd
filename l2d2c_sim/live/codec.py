"""Messages to frames and back. Nothing that fails a check here reaches a node."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import fields

from l2d2c_sim.agent.messages import Message
from l2d2c_sim.agent.wire import Decoder, carries_masks, frame, map_masks, measure
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.jobs import Mask
from l2d2c_sim.learning.codec import MaskCodec
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.live.handshake import Addresses
from l2d2c_sim.live.limits import Refusal
from l2d2c_sim.plan.plan import Plan

MAX_PERFORMANCE = 1e100  # No sum of such performances overflows.

_MASK_ENVELOPE_BYTES = 128
# A method's own message may hold a mask for each task, or this many if that is more, and this much else.
MASKS_PER_MESSAGE, _OTHER_BYTES = 64, 2**20


class Codec:
    """One agent's encoder and decoder, for the kinds of message that its scenario has."""

    def __init__(self, plan: Plan, learner: Learner) -> None:
        scenario = plan.scenario
        self._learner, self._masks = learner, MaskCodec(learner)
        # A user's codec states only about how large its masks are.
        one = max(self._masks.stated_bytes, plan.mask_bytes) + _MASK_ENVELOPE_BYTES
        self.mask_frame_limit = one + _OTHER_BYTES * self._masks.is_users
        if any(carries_masks(kind) and not _is_one_transfer(kind) for kind in plan.message_kinds):
            self.mask_frame_limit = min(
                max(MASKS_PER_MESSAGE, scenario.tasks.total) * one + _OTHER_BYTES, 2**32 - 1
            )
        self._decoder = Decoder([*plan.message_kinds, Addresses])
        agents, tasks = scenario.hosts, scenario.tasks.total
        agent, task, count = _below(agents), _below(tasks), _below(2**63)
        # The rules go by a field's name, so that they hold for users' messages too.
        self._rules: dict[str, Callable[[Any], bool]] = {
            **dict.fromkeys(("agent", "provider", "newcomer"), agent),
            **dict.fromkeys(("incarnation", "query", "request", "lifetime_ms", "key"), count),
            **dict.fromkeys(("failed", "online", "offline"), _each(agent, agents)),
            "task": task,
            "performance": _is_performance,
            "claims": _each(lambda claim: count(claim[0]) and _is_performance(claim[1]), tasks),
            "handle": lambda handle: agent(handle.agent) and count(abs(handle.job)),
            "known": _each(lambda row: agent(row[0]) and row[1].is_callable and count(row[2]), agents),
        }

    def size(self, message: Message) -> int:
        _, size, has_masks = measure(message, self._masks.size)
        name = type(message).__name__
        if has_masks and not carries_masks(type(message)):
            raise RunFailed(
                f"a {name} holds a mask that its receiver could not read. Give that field the type Mask."
            )
        if has_masks and size > self.mask_frame_limit:
            advice = "Split it, or have the learner's `size` say more"
            raise RunFailed(
                f"a {name} has {size:,} bytes, and the limit is {self.mask_frame_limit:,}. {advice}."
            )
        return size

    def encode(self, message: Message) -> bytes:
        return frame(map_masks(message, self._masks.encode) if carries_masks(type(message)) else message)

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
        except (TypeError, AttributeError, LookupError):  # A user's field has this name and another type.
            return True

    def _opened(self, mask: Mask) -> Mask:
        try:
            opened = self._masks.decode(mask)
            tensors = self._learner.reader_of(mask.handle).tensors(opened.payload).values()
        except Exception as error:  # No bytes of a peer's may stop an agent, whatever a user's codec raises.
            raise Refusal("mask", str(error).rstrip(".")) from None
        if not all(np.isfinite(tensor).all() for tensor in tensors):
            raise Refusal("mask", "its mask holds numbers that are not finite")
        return opened


def _is_one_transfer(kind: type[Message]) -> bool:
    """Say whether a kind holds one mask and otherwise only numbers, so that its frames have a tight limit."""
    return [field.type for field in fields(kind) if field.type not in (int, float, bool)] == [Mask]


def _is_performance(value: float) -> bool:
    return abs(value) <= MAX_PERFORMANCE


def _below(limit: int) -> Callable[[int], bool]:
    return lambda number: 0 <= number < limit


def _each(rule: Callable[[Any], bool], most: int) -> Callable[[Any], bool]:
    return lambda items: len(items) <= most and all(map(rule, items))

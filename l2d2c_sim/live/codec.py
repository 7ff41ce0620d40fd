"""Messages to frames and back. Nothing that fails a check here reaches a node."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from l2d2c_sim.core.masks import Mask
from l2d2c_sim.learners.learner import Learner
from l2d2c_sim.live.handshake import Addresses
from l2d2c_sim.live.limits import Refusal
from l2d2c_sim.peers.messages import MTR, Message
from l2d2c_sim.peers.wire import Decoder, frame, mask_frame_size
from l2d2c_sim.plan.plan import Plan

MAX_PERFORMANCE = 1e100  # so that no sum of performances overflows

_MASK_ENVELOPE_BYTES = 128


class Codec:
    def __init__(self, plan: Plan, learner: Learner) -> None:
        scenario = plan.scenario
        self._learner, self._encoding = learner, scenario.protocol.mask_encoding
        self._mask_bytes = learner.size(self._encoding)
        self.mask_frame_limit = self._mask_bytes + _MASK_ENVELOPE_BYTES
        self._decoder = Decoder([*plan.message_kinds, Addresses])
        self._lowest = scenario.tasks.lowest_return
        agents, tasks = scenario.agents.count, scenario.tasks.total
        agent, task, count = _below(agents), _below(tasks), _below(2**63)
        # By a field's name, so that they hold for users' messages too.
        self._rules: dict[str, Callable[[Any], bool]] = {
            **dict.fromkeys(("agent", "provider", "newcomer"), agent),
            **dict.fromkeys(("incarnation", "query", "request", "lifetime_ms"), count),
            **dict.fromkeys(("failed", "online", "offline"), _each(agent, agents)),
            "task": task,
            "performance": self._is_performance,
            "claims": _each(lambda claim: task(claim[0]) and self._is_performance(claim[1]), tasks),
            "handle": lambda handle: agent(handle.agent) and count(handle.job),
            "known": _each(lambda row: agent(row[0]) and row[1].is_callable and count(row[2]), agents),
        }

    def size(self, message: Message) -> int:
        bare = frame(message)
        return mask_frame_size(bare, self._mask_bytes) if isinstance(message, MTR) else len(bare)

    def encode(self, message: Message) -> bytes:
        if not isinstance(message, MTR):
            return frame(message)
        data = self._learner.encode(message.mask.payload, self._encoding)
        return frame(message, data.ljust(self._mask_bytes, b"\0"))  # a stand-in's is shorter than the real

    def decode(self, body: bytes) -> Message:
        try:
            message = self._decoder.decode(body)
        except ValueError as error:
            raise Refusal("malformed", str(error)) from None
        self._check(type(message).__name__, message)
        return replace(message, mask=self._opened(message.mask)) if isinstance(message, MTR) else message

    def _check(self, name: str, value: Any) -> None:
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

    def _is_performance(self, value: float) -> bool:
        return abs(value) <= MAX_PERFORMANCE or value == self._lowest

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


def _below(limit: int) -> Callable[[int], bool]:
    return lambda number: 0 <= number < limit


def _each(rule: Callable[[Any], bool], most: int) -> Callable[[Any], bool]:
    return lambda items: len(items) <= most and all(map(rule, items))

"""What a protocol keeps through a restart, as bytes from which reading runs no code."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import astuple

from l2d2c_sim.agent.messages import MaskPart
from l2d2c_sim.core.errors import PluginMistake
from l2d2c_sim.learning.packing import Kinds, pack, unpack

_DEFAULTS = (int, float, bool, str, bytes, list, tuple, set, dict, Counter, deque)

# Unlike a job's state, these need not come back with the same order, or the same layout in memory.
_KINDS: Kinds = {
    set: (list, set),
    frozenset: (list, frozenset),
    Counter: (dict, Counter),
    OrderedDict: (dict, OrderedDict),
    deque: (lambda queue: (list(queue), queue.maxlen), lambda plain: deque(*plain)),
    defaultdict: (
        lambda mapping: (_DEFAULTS.index(mapping.default_factory), dict(mapping)),
        lambda plain: defaultdict(_DEFAULTS[plain[0]], plain[1]),
    ),
    np.ndarray: (lambda view: view.copy(), np.asarray),
    MaskPart: (astuple, lambda fields: MaskPart(*fields)),
}


def pack_kept(agent: int, kept: Mapping[str, Any]) -> dict[str, bytes]:
    packed = {}
    for name, value in kept.items():
        if type(name) is not str or (data := pack(value, _KINDS)) is None:
            raise PluginMistake(
                f"standing.kept[{name!r}] of agent {agent} cannot outlive a restart. A name must be text. A "
                "value may be numbers, text, bytes, NumPy arrays, parts of masks, and Python's collections "
                "of those. It may hold no whole mask, no object of your own and no function."
            )
        packed[name] = data
    return packed


def unpack_kept(data: bytes) -> Any:
    return unpack(data, _KINDS)

"""Plain data as bytes, and back to exactly what it was. Reading it imports nothing and runs no code.

A learner's own `encode` will not do, for it keeps only what a peer needs. Neither will pickle, which would
run a stranger's code, nor plain MessagePack, which returns tuples as lists and knows no arrays.
"""

import sys
from types import MappingProxyType
from typing import Any

import numpy as np
from msgspec import msgpack

from l2d2c_sim.learning.device_scores import on_host

_ATOMS = frozenset((type(None), bool, int, float, str, bytes))
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def pack(value: Any, sets: bool = False) -> bytes | None:
    """Give None if the value holds anything but numbers, text, arrays, lists, dicts and (named) tuples.

    It may hold `sets` too, if it does not matter that they may come back in another order.
    """
    try:
        return msgpack.encode(_tagged(value, sets))
    except (TypeError, OverflowError, RecursionError, UnicodeError):
        return None


def unpack(data: bytes) -> Any:
    """This raises LookupError if the class of a named tuple has not been imported."""
    return _rebuilt(msgpack.decode(data))


def _tagged(value: Any, sets: bool) -> Any:
    value = on_host(value)
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind is list or kind is tuple or (sets and kind in (set, frozenset)):
        return kind.__name__, [item if type(item) in _ATOMS else _tagged(item, sets) for item in value]
    if kind is dict or kind is MappingProxyType:
        return kind.__name__, [(_tagged(key, sets), _tagged(item, sets)) for key, item in value.items()]
    # Another order in memory could change how sums are rounded.
    is_array = kind is np.ndarray and value.flags.c_contiguous
    if (is_array or isinstance(value, np.generic)) and value.dtype.kind in "biufc":
        name = "array" if is_array else "scalar"
        return name, value.dtype.str, value.shape, value.flags.writeable, value.tobytes()
    if _is_named_tuple(kind) and not getattr(value, "__dict__", None):
        return "named", kind.__module__, kind.__qualname__, [_tagged(item, sets) for item in value]
    raise TypeError(kind)


def _rebuilt(value: Any) -> Any:
    if type(value) is not list:
        return value
    match value:
        case ["list" | "tuple" | "set" | "frozenset" as name, items]:
            return _SEQUENCES[name](map(_rebuilt, items))
        case ["dict" | "mappingproxy" as name, pairs]:
            mapping = {_rebuilt(key): _rebuilt(item) for key, item in pairs}
            return mapping if name == "dict" else MappingProxyType(mapping)
        case ["array" | "scalar" as name, dtype, shape, writeable, data]:
            array = np.frombuffer(data, dtype).reshape(shape).copy()
            array.flags.writeable = writeable
            return array if name == "array" else array[()]
        case ["named", module, name, items] if _is_named_tuple(kind := vars(sys.modules[module])[name]):
            return tuple.__new__(kind, map(_rebuilt, items))
    raise LookupError(value[:1])


def _is_named_tuple(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")

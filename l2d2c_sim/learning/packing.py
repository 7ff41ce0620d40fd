"""Plain data as bytes, and back to exactly what it was. Reading it imports nothing and runs no code.

A learner's own `encode` will not do, for it keeps only what a peer needs. Neither will pickle, which would
run a stranger's code, nor plain MessagePack, which returns tuples as lists and knows no arrays.
"""

import sys
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from msgspec import msgpack

from l2d2c_sim.learning.device_scores import on_host

_ATOMS = frozenset((type(None), bool, int, float, str, bytes))

# For each further class, one function makes plain data of an object, and the other makes the object again.
Kinds = Mapping[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]]
_NO_OTHERS: Kinds = {}


def pack(value: Any, others: Kinds = _NO_OTHERS) -> bytes | None:
    """Give None unless all is numbers, text, arrays, lists, dicts, (named) tuples or of the `others`."""
    try:
        return msgpack.encode(_tagged(value, others))
    except (TypeError, OverflowError, RecursionError, ValueError):
        return None


def unpack(data: bytes, others: Kinds = _NO_OTHERS) -> Any:
    """This raises LookupError if the class of a named tuple has not been imported."""
    return _rebuilt(msgpack.decode(data), others)


def _tagged(value: Any, others: Kinds) -> Any:
    value = on_host(value)
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind is list or kind is tuple:
        return kind.__name__, [item if type(item) in _ATOMS else _tagged(item, others) for item in value]
    if kind is dict or kind is MappingProxyType:
        return kind.__name__, [(_tagged(key, others), _tagged(item, others)) for key, item in value.items()]
    # Another order in memory could change how sums are rounded.
    is_array = kind is np.ndarray and value.flags.c_contiguous
    if is_array or isinstance(value, np.generic):
        if value.dtype.kind not in "biufc":
            raise TypeError(value.dtype)
        name = "array" if is_array else "scalar"
        return name, value.dtype.str, value.shape, value.flags.writeable, value.tobytes()
    if kind in others:
        return "other", kind.__name__, _tagged(others[kind][0](value), others)
    if _is_named_tuple(kind) and not getattr(value, "__dict__", None):
        return "named", kind.__module__, kind.__qualname__, [_tagged(item, others) for item in value]
    raise TypeError(kind)


def _rebuilt(value: Any, others: Kinds) -> Any:
    if type(value) is not list:
        return value
    match value:
        case ["list" | "tuple" as name, items]:
            return (list if name == "list" else tuple)(_rebuilt(item, others) for item in items)
        case ["other", name, plain]:
            makers = {kind.__name__: make for kind, (_, make) in others.items()}
            return makers[name](_rebuilt(plain, others))
        case ["dict" | "mappingproxy" as name, pairs]:
            mapping = {_rebuilt(key, others): _rebuilt(item, others) for key, item in pairs}
            return mapping if name == "dict" else MappingProxyType(mapping)
        case ["array" | "scalar" as name, dtype, shape, writeable, data]:
            array = np.frombuffer(data, dtype).reshape(shape).copy()
            array.flags.writeable = writeable
            return array if name == "array" else array[()]
        case ["named", module, name, items] if _is_named_tuple(kind := vars(sys.modules[module])[name]):
            return tuple.__new__(kind, (_rebuilt(item, others) for item in items))
    raise LookupError(value[:1])


def _is_named_tuple(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")

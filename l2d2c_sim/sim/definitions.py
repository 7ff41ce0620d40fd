"""Taking what a notebook or a script has defined to a worker process, where no import would find it."""

import io
import pickle
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from itertools import filterfalse
from types import FunctionType
from typing import Any, NamedTuple

import cloudpickle
import msgspec

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.imports import define, import_code, import_named, is_in_memory
from l2d2c_sim.scenario.loading import code_references
from l2d2c_sim.scenario.plugins import label
from l2d2c_sim.scenario.schema import Scenario

# Cloudpickle gives each class a random id, and pydantic notes its address. Neither is part of its content.
_CLASS_ID = re.compile(rb"\x8c\x20[0-9a-f]{32}(?=\x94Nt)|(?<=\w):\d{13,15}(?=\x94)")
_STRUCT_OPTIONS = ("frozen", "eq", "order", "array_like", "gc", "omit_defaults", "tag", "tag_field")


class Definitions(NamedTuple):
    """The classes and functions that some settings name, and Gymnasium's registered environments, pickled."""

    references: list[str]
    named: bytes
    registered: dict[str, bytes]  # by id
    checksum: str  # of all that no file shows

    def define(self) -> list[type]:
        """Make the classes and functions known in this process, and give the classes that were copied."""
        things, classes = pickle.loads(self.named)
        for reference, thing in zip(self.references, things, strict=True):
            define(reference, thing)
        return list(classes)

    def register(self, scenario: Scenario) -> None:
        """The scenario's modules are imported first, since a notebook may register one of their ids anew."""
        for reference in filterfalse(is_in_memory, code_references(scenario)):
            import_code(reference.rpartition(":")[0])
        if self.registered:
            import gymnasium

            warnings.filterwarnings("ignore", ".*Overriding environment")  # by a later import
            for name, data in self.registered.items():
                with suppress(ImportError, AttributeError):  # It is missed only if it is made.
                    gymnasium.registry[name] = pickle.loads(data)


def gather(scenario: Scenario) -> tuple[Definitions, list[type]]:
    """Give the definitions, and the classes of which `define` will give copies."""
    references = list(filter(is_in_memory, code_references(scenario)))
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    try:  # the list of classes fills while the things are pickled
        pickler.dump(([import_named(each) for each in references], pickler.copied))
    except Exception as error:
        raise _cannot_go(", ".join(map(label, references)), error) from None
    registered, wanted = {}, _environment_ids(scenario)
    # A wrapper may make any environment, so all go along that can.
    for name, spec in sys.modules["gymnasium"].registry.items() if wanted else ():
        try:
            is_scripts = isinstance(spec.entry_point, str) and is_in_memory(spec.entry_point)
            entry_point = import_named(spec.entry_point) if is_scripts else spec.entry_point
            registered[name] = dumps(replace(spec, entry_point=entry_point))
        except Exception as error:
            if name in wanted:
                raise _cannot_go(name, error) from None
    own = [data for name, data in sorted(registered.items()) if name in wanted or b"cloudpickle" in data]
    checksum = sha256(_CLASS_ID.sub(b"", b"".join([buffer.getvalue(), *own]))).hexdigest()
    return Definitions(references, buffer.getvalue(), registered, checksum), pickler.copied


def dumps(thing: Any, shared: Sequence[type] = ()) -> bytes:
    """The classes that both processes have go by number. A copy that came back would overwrite the user's."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    pickler.numbers = {id(each): number for number, each in enumerate(shared)}
    pickler.dump(thing)
    return buffer.getvalue()


def loads(data: bytes, shared: Sequence[type]) -> Any:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.shared = shared
    return unpickler.load()


def _environment_ids(scenario: Scenario) -> set[str]:
    if "gymnasium" not in sys.modules:
        return set()
    names = {each.id.rpartition(":")[2] for each in getattr(scenario.tasks, "envs", ())}
    # An id without a version stands for the latest.
    return names | {name for name in sys.modules["gymnasium"].registry if name.rpartition("-v")[0] in names}


def _cannot_go(name: str, error: Exception) -> BadInput:
    return BadInput(
        f"{name} cannot go to a worker process ({error}). Put it in a file, or let it make what cannot be "
        "pickled when it is called."
    )


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """It notes the classes that it copies, and copies a message's fields, which cloudpickle loses."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)  # under which arrays stay read-only
        self.copied: list[type] = []
        self.numbers: dict[int, int] = {}

    def persistent_id(self, thing: Any) -> int | None:
        return self.numbers.get(id(thing))

    def reducer_override(self, thing: Any) -> Any:
        reduced = super().reducer_override(thing)
        if reduced is NotImplemented or not isinstance(thing, type):
            return reduced
        self.copied.append(thing)
        if not issubclass(thing, msgspec.Struct):
            return reduced
        fields = [
            (each.name, each.type, each.default, each.default_factory)
            for each in msgspec.structs.fields(thing)
        ]
        options = {name: getattr(thing.__struct_config__, name) for name in _STRUCT_OPTIONS}
        options |= {"bases": thing.__bases__, "module": thing.__module__}
        own = {
            name: value
            for name, value in vars(thing).items()
            if name not in thing.__struct_fields__ and (name[:2] != "__" or isinstance(value, FunctionType))
        }
        if "__post_init__" in own:  # msgspec looks for it when the class is made
            options["namespace"] = {"__post_init__": own["__post_init__"]}
        return _make_struct, (thing.__name__, fields, options), (None, own)


class _Unpickler(pickle.Unpickler):
    shared: Sequence[type]

    def persistent_load(self, number: int) -> type:
        return self.shared[number]


def _make_struct(name: str, fields: list[tuple[str, Any, Any, Any]], options: dict[str, Any]) -> type:
    described = [
        (field, kind, msgspec.field(default=default, default_factory=factory))  # type: ignore[call-overload]
        for field, kind, default, factory in fields
    ]
    return msgspec.defstruct(name, described, **options)

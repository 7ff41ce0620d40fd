"""Users' code, named as `module:name` or `path/to/file.py:name`. Importing it runs it."""

import re
import secrets
import sys
from hashlib import blake2b
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from l2d2c_sim.core.errors import BadInput, suggest

# Classes and functions that no import would find, such as a notebook's. They exist in this process alone.
_IN_MEMORY: dict[str, Any] = {}


def reference_to(thing: Any) -> str:
    """The `module:name` under which `import_named` gives this class or function."""
    module, name = getattr(thing, "__module__", ""), getattr(thing, "__name__", "function")
    is_script = module == "__main__" or module.startswith("l2d2c_plugin_")
    if not is_script and getattr(sys.modules.get(module), name, None) is thing:
        return f"{module}:{name}"
    known = (reference for reference, other in _IN_MEMORY.items() if other is thing)
    reference = next(known, f"python-{secrets.token_hex(4)}:{name.strip('<>')}")
    _IN_MEMORY[reference] = thing
    return reference


def define(reference: str, thing: Any) -> None:
    """Let `import_named` give this, which has come from the process that named it so."""
    _IN_MEMORY[reference] = thing


def is_in_memory(reference: str) -> bool:
    """Whether another process could not import it."""
    return bool(re.match(r"(python-[0-9a-f]{8}|__main__):", reference))


def without_tokens(text: str) -> str:
    """The text with `python:Name` for each class that `reference_to` has named at random."""
    return re.sub(r"\bpython-[0-9a-f]{8}:", "python:", text)


def import_named(reference: str) -> Any:
    if reference in _IN_MEMORY:
        return _IN_MEMORY[reference]
    where, _, name = reference.rpartition(":")
    if where != "__main__" and is_in_memory(reference):
        raise BadInput(
            f"{name} was given from Python in another process. Give it again, or put it in a file."
        )
    module = import_code(where)
    if not hasattr(module, name):
        offered = (known for known, thing in vars(module).items() if callable(thing) and known[0] != "_")
        raise BadInput(f"{where} defines no '{name}'. {suggest(name, offered)}")
    return getattr(module, name)


def import_code(where: str) -> ModuleType:
    try:
        return _import_file(Path(where)) if where.endswith(".py") else import_module(where)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{where}.".startswith(f"{error.name}."):
            raise BadInput(f"there is no module '{where}'. Install it, or put it beside this file.") from None
        raise BadInput(f"importing {where} failed with {type(error).__name__}: {error}") from error


def _import_file(path: Path) -> ModuleType:
    """Named by its content, so that an edit is seen and a copy is the same module."""
    source = path.read_bytes()
    name = f"l2d2c_plugin_{blake2b(source, digest_size=8).hexdigest()}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))  # cached bytecode can miss a quick edit
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]

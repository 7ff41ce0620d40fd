"""YAML in and out: plain data, the line of each key, and limits that the library does not set."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import read_text
from l2d2c_sim.core.garbage import rarely_collecting

MAX_BYTES = 2_000_000
MAX_DEPTH = 30
MAX_VALUES = 500_000
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep, which is the limit."
_MERGE_TAG = "tag:yaml.org,2002:merge"
_CONVERTED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_TAGS = _CONVERTED | {f"tag:yaml.org,2002:{name}" for name in ("str", "timestamp", "value", "seq", "map")}
# YAML 1.2 reads these as text, which is true in Python. Under `kwargs` no schema says what was meant.
_WORDS = {
    spelling: meaning
    for word, meaning in {"yes": True, "on": True, "no": False, "off": False}.items()
    for spelling in (word, word.title(), word.upper())
} | {"None": None}
_SPELLING = YAML()

# This says where each dotted key was set: "drop95.yaml, line 7" or "--set".
Origins = dict[str, str]


def read_document(path: Path) -> tuple[dict[Any, Any], Origins]:
    origins: Origins = {}
    data = _read(read_text(path, MAX_BYTES), str(path), origins)
    if data is None:
        raise BadInput(f"{path}: the file is empty. For a scenario of defaults alone, write {{}}.")
    if not isinstance(data, dict):
        raise BadInput(
            f"{path}: this holds no settings. Write 'key: value' lines, with a space after the colon."
        )
    return data, origins


def parse_value(text: str, place: str, key: str = "") -> Any:
    return _read(text, place, {}, key)


@rarely_collecting()
def to_yaml(data: Any) -> str:
    """The library is given events, since building its own tree of a long scenario would take longer."""
    yaml, stream = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.indent(sequence=4, offset=2)
    start = events.StreamStartEvent(), events.DocumentStartEvent()
    yaml.emit([*start, *_events(data), events.DocumentEndEvent(), events.StreamEndEvent()], stream)
    return stream.getvalue()


def plain_key(key: Any) -> Any:
    """An id is a number, whether it came as 3 from YAML or as "3" from JSON or a dotted key."""
    return int(key) if re.fullmatch(r"0|[1-9][0-9]{0,17}", str(key)) else str(key)


def _events(value: Any, inline: bool = False, key: str = "") -> Iterator[events.Event]:
    """A mapping has a key a line, and a list of mappings an item a line. Other lists take one line."""
    if isinstance(value, dict):
        yield events.MappingStartEvent(None, None, True, flow_style=inline, nr_items=len(value))
        for name, item in value.items():
            yield _key(name)
            yield from _events(item, inline, f"{key}.{name}")
        yield events.MappingEndEvent()
    elif isinstance(value, list | tuple):
        inline = inline or not any(isinstance(item, dict) for item in value)
        yield events.SequenceStartEvent(None, None, True, flow_style=inline, nr_items=len(value))
        for item in value:
            yield from _events(item, True, key)
        yield events.SequenceEndEvent()
    else:
        yield _scalar(value, '"' if _is_word(value, key) else None)


def _scalar(value: Any, style: str | None = None) -> events.ScalarEvent:
    """Text is quoted if it would otherwise be read as something else."""
    node = _SPELLING.representer.represent_data(value)
    is_plain = node.ctag == _SPELLING.resolver.resolve(ScalarNode, node.value, (True, False))
    implicit = is_plain, isinstance(value, str), True
    return events.ScalarEvent(None, node.ctag, implicit, node.value, style=style)


_key = lru_cache(maxsize=256, typed=True)(_scalar)  # The items of a long list have the same few keys.


def _is_word(value: Any, key: str) -> bool:
    return isinstance(value, str) and value in _WORDS and "kwargs" in key.split(".")


@rarely_collecting()
def _read(text: str, place: str, origins: Origins, key: str = "") -> Any:
    """The library only composes nodes. Building plain data from them spares a second pass for the lines."""
    try:
        yaml, node = _composed(text)
        return node and _Builder(yaml, place, origins).plain(node, key, 0)
    except MarkedYAMLError as error:
        hint = " Indent with spaces, not tabs." if "'\\t'" in error.problem else ""
        hint += " The text has no-break spaces: replace them with plain ones." * ("\xa0" in text)
        problem = ", ".join(part for part in (error.context, error.problem) if part)
        raise BadInput(f"{place}, line {error.problem_mark.line + 1}: not YAML: {problem}.{hint}") from None
    except RecursionError:
        raise BadInput(f"{place}: {_TOO_DEEP}") from None
    except BadInput:
        raise
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:
        raise BadInput(f"{place}: not YAML: {str(error).splitlines()[0]}.") from None


@lru_cache(maxsize=4)
def _composed(text: str) -> tuple[YAML, Node | None]:
    """This is the slow part, and one command looks at its file several times."""
    yaml = YAML(typ="safe", pure=True)  # The compiled parser follows YAML 1.1.
    return yaml, yaml.compose(text)


@dataclass
class _Builder:
    """An alias is written out each time that it is met, so the limits hold for the data and not the text."""

    yaml: YAML
    place: str
    origins: Origins
    values: int = 0

    def plain(self, node: Node, key: str, depth: int) -> Any:
        self._check(node, depth)
        if isinstance(node, ScalarNode):
            if _is_word(node.value, key) and not node.style:  # a quoted word stays text
                return _WORDS[node.value]
            construct = SafeConstructor.yaml_constructors[node.tag] if node.tag in _CONVERTED else None
            return construct(self.yaml.constructor, node) if construct else node.value
        if isinstance(node, SequenceNode):
            return [self._child(key, at, item, item, depth) for at, item in enumerate(node.value)]
        entries = self._entries(node, depth).items()
        return {name: self._child(key, name, written, item, depth) for name, (written, item) in entries}

    def _child(self, key: str, name: Any, written: Node, item: Node, depth: int) -> Any:
        dotted = f"{key}.{name}" if key else str(name)
        self.origins[dotted] = self._at(written)
        return self.plain(item, dotted, depth + 1)

    def _entries(self, mapping: Node, depth: int) -> dict[Any, tuple[Node, Node]]:
        """Give the nodes of each key and its value. A mapping's own keys win over those that `<<` brings."""
        self._check(mapping, depth)
        if not isinstance(mapping, MappingNode):
            raise BadInput(f"{self._at(mapping)}: only a mapping can be merged with <<.")
        own: dict[Any, tuple[Node, Node]] = {}
        merged: dict[Any, tuple[Node, Node]] = {}
        for written, item in mapping.value:
            if written.tag == _MERGE_TAG:
                for other in item.value if isinstance(item, SequenceNode) else [item]:
                    merged = self._entries(other, depth + 1) | merged
            elif (name := plain_key(self.plain(written, "", depth))) in own:
                raise BadInput(f"{self._at(written)}: the key '{name}' is repeated. Keep one.")
            else:
                own[name] = written, item
        return own | {name: nodes for name, nodes in merged.items() if name not in own}

    def _check(self, node: Node, depth: int) -> None:
        self.values += 1
        if node.tag not in _TAGS:
            raise BadInput(f"{self._at(node)}: tags such as {node.tag} are not read. Write a plain value.")
        if depth >= MAX_DEPTH + isinstance(node, ScalarNode):
            raise BadInput(f"{self._at(node)}: {_TOO_DEEP}")
        if self.values > MAX_VALUES:
            problem = f"with aliases written out there are over {MAX_VALUES:,} values, the limit."
            raise BadInput(f"{self._at(node)}: {problem}")

    def _at(self, node: Node) -> str:
        return f"{self.place}, line {node.start_mark.line + 1}"

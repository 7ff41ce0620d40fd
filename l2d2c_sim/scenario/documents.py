"""YAML in and out: plain data, the line of each key, and limits that the library does not set."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import read_text

MAX_BYTES = 2_000_000
MAX_DEPTH = 30
MAX_VALUES = 500_000
_NULL_TAG = "tag:yaml.org,2002:null"

# Where each dotted key was set: "drop95.yaml, line 7" or "--set".
Origins = dict[str, str]


def read_document(path: Path) -> tuple[dict[Any, Any], Origins]:
    origins: Origins = {}
    data = _plain(_parse(read_text(path, MAX_BYTES), str(path)), "", str(path), origins)
    if data is None:
        raise BadInput(f"{path}: the file is empty. For a scenario of defaults alone, write {{}}.")
    if not isinstance(data, dict):
        raise BadInput(
            f"{path}: this holds no settings. Write 'key: value' lines, with a space after the colon."
        )
    return data, origins


def parse_value(text: str, place: str) -> Any:
    return _plain(_parse(text, place), "", place, {})


def to_yaml(data: Any) -> str:
    yaml = YAML()
    yaml.width = 1000
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar(_NULL_TAG, "null"))
    stream = io.StringIO()
    yaml.dump(_styled(data), stream)
    return stream.getvalue()


def plain_key(key: Any) -> Any:
    """An id is a number, whether it came as 3 from YAML or as "3" from JSON or a dotted key."""
    return int(key) if re.fullmatch(r"0|[1-9][0-9]{0,17}", str(key)) else str(key)


def _styled(value: Any, inline: bool = False) -> Any:
    """Mappings a key a line, lists of mappings an item a line, and other lists on one line."""
    styled: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        styled = CommentedMap((key, _styled(item, inline)) for key, item in value.items())
    elif isinstance(value, list):
        styled = CommentedSeq(_styled(item, inline=True) for item in value)
        inline = inline or not any(isinstance(item, dict) for item in value)
    else:
        return value
    if inline:
        styled.fa.set_flow_style()
    return styled


def _parse(text: str, place: str) -> Any:
    try:
        _check_size(text, place)
        return YAML().load(text)
    except DuplicateKeyError as error:
        key = re.match(r'found duplicate key "(.*?)"', error.problem)
        line = error.problem_mark.line + 1
        raise BadInput(
            f"{place}, line {line}: the key '{key[1] if key else ''}' is repeated. Keep one."
        ) from None
    except MarkedYAMLError as error:
        hint = " Indent with spaces, not tabs." if "'\\t'" in error.problem else ""
        hint += " The text has no-break spaces: replace them with plain ones." * ("\xa0" in text)
        problem = ", ".join(part for part in (error.context, error.problem) if part)
        raise BadInput(f"{place}, line {error.problem_mark.line + 1}: not YAML: {problem}.{hint}") from None
    except BadInput:
        raise
    except (YAMLError, ValueError, TypeError, AssertionError) as error:
        raise BadInput(f"{place}: not YAML: {str(error).splitlines()[0]}.") from None


def _check_size(text: str, place: str) -> None:
    """Measure the document as if its aliases were written out, before anything is built."""
    anchored: dict[str, tuple[int, int]] = {}  # values and depth
    opened: list[tuple[str | None, int]] = []
    deepest = [0]
    total = 0
    for event in YAML().parse(text):
        at = f"{place}, line {event.start_mark.line + 1}"
        if getattr(event, "tag", None):
            raise BadInput(f"{at}: tags such as {event.tag} are not read. Write a plain value.")
        if isinstance(event, events.AliasEvent):
            if event.anchor not in anchored:
                raise BadInput(f"{at}: the alias *{event.anchor} names nothing that ends above it.")
            total += anchored[event.anchor][0]
            deepest[-1] = max(deepest[-1], len(opened) + anchored[event.anchor][1])
        elif isinstance(event, events.ScalarEvent):
            total += 1
            anchored[event.anchor] = 1, 0
        elif isinstance(event, events.CollectionStartEvent):
            anchored.pop(event.anchor, None)
            opened.append((event.anchor, total))
            deepest.append(len(opened))
            total += 1
        elif isinstance(event, events.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), deepest.pop()
            anchored[anchor or ""] = total - before, depth - len(opened)
            deepest[-1] = max(deepest[-1], depth)
        if deepest[-1] > MAX_DEPTH:
            raise BadInput(f"{at}: nested more than {MAX_DEPTH} deep, which is the limit.")
        if total > MAX_VALUES:
            raise BadInput(f"{at}: with aliases written out there are over {MAX_VALUES:,} values, the limit.")


def _plain(value: Any, key: str, place: str, origins: Origins) -> Any:
    def child(name: Any, item: Any) -> Any:
        dotted = f"{key}.{name}" if key else str(name)
        position = (value.lc.data or {}).get(name) if isinstance(value, CommentedMap | CommentedSeq) else None
        origins[dotted] = f"{place}, line {position[0] + 1}" if position else origins.get(key, place)
        return _plain(item, dotted, place, origins)

    if isinstance(value, Mapping):
        mapping = {plain_key(name): child(name, item) for name, item in value.items()}
        if len(mapping) < len(value):
            raise BadInput(
                f"{origins.get(key, place)}: a key is there both as a number and as text. Keep one."
            )
        return mapping
    if isinstance(value, list):
        return [child(index, item) for index, item in enumerate(value)]
    if isinstance(value, bool | ScalarBoolean):
        return bool(value)
    kind = next((kind for kind in (int, float) if isinstance(value, kind)), str)
    return None if value is None else kind(value)

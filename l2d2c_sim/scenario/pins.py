"""Rewriting a scenario file's pinned fingerprint, and no other byte of the file."""

from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.scenario.documents import read_document

_BOM = "\ufeff"


def own_pin(path: Path) -> str | None:
    """Give the file's own pinned fingerprint. One that comes through `extends` is another file's."""
    found = _find(path)
    return found[1] if found else None


def write_pin(path: Path, fingerprint: str) -> None:
    found = _find(path)
    if found is None:
        raise BadInput(f"{path}: the file no longer pins a fingerprint.")
    before, pin, after = found
    if pin != fingerprint:
        write_atomically(path.resolve(), before + fingerprint + after)


def _find(path: Path) -> tuple[str, str, str] | None:
    """Give the file's text before the pin, the pin, and the text after it."""
    read_document(path)  # refuses what is too large or no YAML
    whole = path.read_bytes().decode("utf-8")
    text = whole.removeprefix(_BOM)
    node = YAML().compose(text)
    for key in "expect", "fingerprint":
        pairs = node.value if isinstance(node, MappingNode) else ()
        node = next((value for name, value in pairs if name.value == key), None)
    if not isinstance(node, ScalarNode) or str(node.tag).endswith(":null") or not (pin := node.value.strip()):
        return None
    at = text.rfind(pin, node.start_mark.index, node.end_mark.index)  # inside any quotes
    if at < 0:
        return None
    at += len(whole) - len(text)
    return whole[:at], pin, whole[at + len(pin) :]

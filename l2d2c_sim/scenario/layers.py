"""Laying settings over others, as `extends`, `--set` and studies do."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.scenario.bundled import bundled, find
from l2d2c_sim.scenario.code import located, with_code_noted
from l2d2c_sim.scenario.documents import Origins, plain_key
from l2d2c_sim.scenario.kinds import Kinds
from l2d2c_sim.scenario.learners import LEARNERS, MaskPPOSettings, inherited, with_other_learners
from l2d2c_sim.scenario.network import TOPOLOGIES, TRACE_KEYS
from l2d2c_sim.scenario.plugins import Plugins, label
from l2d2c_sim.scenario.protocols import PROTOCOLS, keys_read
from l2d2c_sim.scenario.radio import POSITION_KEYS, WAYPOINT_KEYS
from l2d2c_sim.scenario.schema import ADVERSARIES, Scenario
from l2d2c_sim.scenario.tasks import SUITES

_KINDS: dict[str, Kinds | Plugins] = {
    "tasks": SUITES,
    "learner": LEARNERS,
    "protocol": PROTOCOLS,
    "adversaries": ADVERSARIES,
    "network.topology": TOPOLOGIES,
}

# Keys that name a file, and what kind of bundled file they may name instead.
FILE_KEYS = {
    "network.topology.file": "topology",
    "learner.fit": "fit",
    "agents.groups.*.learner.fit": "fit",
    "agents.per_agent.*.learner.fit": "fit",
    "churn.trace": "trace",
    "network.contacts.trace": "contacts",
    "network.radio.positions": "positions",
    "network.uplink.trace": "uplink",
    "network.downlink.trace": "downlink",
    "network.per_node.*.uplink.trace": "uplink",
    "network.per_node.*.downlink.trace": "downlink",
}

# Setting a key clears those that it stands instead of.
_REPLACES = {
    "tasks.count": ["image_seeds"],
    "tasks.image_seeds": ["count"],
    "churn.trace": ["up", "down"],
    "churn.up": ["trace", "header", "time_unit", "speed", "names"],
    "network.contacts.trace": ["up", "down"],
    "network.contacts.up": ["trace", *TRACE_KEYS],
    "network.contacts": ["radio"],
    "network.radio": ["contacts"],
    "network.radio.positions": [*WAYPOINT_KEYS],
    "network.radio.area": [*POSITION_KEYS],
    "network.topology.file": ["graph"],
    "network.topology.graph": ["file", "format", "header", "missing"],
}


@dataclass(frozen=True)
class Layers:
    """Settings as the user wrote them, merged, with the place that each came from."""

    settings: dict[Any, Any] = field(default_factory=dict)
    origins: Origins = field(default_factory=dict)
    cleared: dict[Any, Any] = field(default_factory=dict)  # Naming another class took these from `protocol`.
    set_aside: dict[str, dict[Any, Any]] = field(default_factory=dict)  # The same, by each learner's key.

    def under(self, settings: dict[Any, Any], origins: Origins, folder: Path) -> "Layers":
        """Lay `settings` over these. Its paths are relative to `folder`."""
        settings = with_code_noted(settings, folder)
        placed = replace(self, origins=self.origins | origins)
        try:
            merged = _for_the_learner(_merge(self.settings, settings, "", folder), settings)
        except BadSetting as error:
            raise placed.locate(error) from None
        merged, set_aside = self._with_learner_keys_kept(merged, settings)
        protocol, written = merged.get("protocol"), PROTOCOLS.spelt_out(settings.get("protocol")) or ()
        if not isinstance(protocol, dict) or not isinstance(earlier := self.settings.get("protocol"), dict):
            return Layers(merged, placed.origins, {}, set_aside)
        lost = {key: value for key, value in (self.cleared | earlier).items() if key not in written}
        # A cleared key returns with a class that reads it, so the order in which classes are named is free.
        while returning := _returning(lost, protocol, merged.get("learner", {})):
            protocol = returning | protocol
        cleared = {key: value for key, value in lost.items() if key not in protocol}
        return Layers(merged | {"protocol": protocol}, placed.origins, cleared, set_aside)

    def _with_learner_keys_kept(
        self, merged: dict[Any, Any], upper: dict[Any, Any]
    ) -> tuple[dict[Any, Any], dict[str, dict[Any, Any]]]:
        """What naming another learner has cleared is set aside, and returns with a learner that reads it."""
        earlier, written, set_aside = _learners_in(self.settings), _learners_in(upper), {}

        def restored(key: str, own: dict[Any, Any]) -> dict[Any, Any]:
            known = self.set_aside.get(key, {}) | earlier.get(key, {})
            lost = {name: known[name] for name in known if name not in (*own, *written.get(key, ()))}
            accepted = LEARNERS.keys_of(inherited(merged.get("learner", {}), own)) if lost else []
            set_aside[key] = {name: value for name, value in lost.items() if name not in accepted}
            return {name: value for name, value in lost.items() if name in accepted} | own

        if isinstance(common := merged.get("learner"), dict):
            merged = merged | {"learner": restored("learner", common)}
        return with_other_learners(merged, restored), set_aside

    def unused_learner_keys(self, scenario: Scenario) -> Iterator[str]:
        """Name what was written for one kind of learner, and does not reach the kind that took its place."""
        common, defaults = _learners_in(self.settings).get("learner", {}), MaskPPOSettings.model_fields
        for key, learner in ({"learner": scenario.learner} | scenario.other_learners()).items():
            lost = self.set_aside.get(key, {}) | common
            names = [
                str(name)
                for name, value in lost.items()
                if name not in type(learner).model_fields
                and value != getattr(defaults.get(name), "default", None)
            ]
            if names:
                yield f"{key} is {label(learner.kind)}, which does without {', '.join(names)}."

    def overridden(self, overrides: Mapping[str, Any], place: str, folder: Path) -> "Layers":
        """Do the same for dotted keys, in order."""
        return self.changed([(key, value, place) for key, value in overrides.items()], folder)

    def changed(self, changes: Sequence[tuple[str, Any, str]], folder: Path) -> "Layers":
        """Each change is a dotted key, its value and its place. They were written together."""
        layers = self
        # Naming another class clears the keys that it lacks. A second pass sets those again, to be refused.
        names_class = any(
            str(dotted).endswith(("kind", "discovery", "protocol", "learner")) for dotted, _, _ in changes
        )
        sections = ("learner", "protocol") if names_class else ()
        again = [each for section in sections for each in changes if section in str(each[0]).split(".")]
        for dotted, value, place in (*changes, *again):
            parts = [plain_key(part.strip()) for part in str(dotted).split(".")]
            if "" in parts or len(parts) > 10:
                raise BadInput(f"{place}: '{dotted}' is not a key such as agents.count.")
            kept = {key: at for key, at in layers.origins.items() if not key.startswith(f"{dotted}.")}
            nested = _nest(parts, _plain(value), layers.settings, place)
            layers = replace(layers, origins=kept).under(nested, {str(dotted): place}, folder)
        return layers

    def locate(self, error: BadSetting) -> BadInput:
        """Give the error with the file and line of its key, or of the nearest key that was written."""
        key = error.key
        while key:
            inside = (place for other, place in reversed(self.origins.items()) if other.startswith(f"{key}."))
            if place := self.origins.get(key) or next(inside, None):
                return BadInput(f"{place}: {error}")
            key = key.rpartition(".")[0]
        return BadInput(f"{self.origins['']}: {error}" if "" in self.origins else str(error))


def _learners_in(settings: dict[Any, Any]) -> dict[str, dict[Any, Any]]:
    common = LEARNERS.spelt_out(settings.get("learner"))
    found = {"learner": common} if isinstance(common, dict) else {}
    with_other_learners(settings, found.setdefault)
    return found


def _returning(lost: dict[Any, Any], protocol: dict[Any, Any], learner: Any) -> dict[Any, Any]:
    missing = lost.keys() - protocol.keys()
    return {key: lost[key] for key in keys_read(protocol, learner) if key in missing} if missing else {}


def _for_the_learner(merged: dict[Any, Any], upper: dict[Any, Any]) -> dict[Any, Any]:
    """A learner may bring a protocol, which clears the lower keys that it lacks, as naming it would."""
    protocol, learner = merged.get("protocol"), merged.get("learner", {})
    if "learner" not in upper or not isinstance(protocol, dict):
        return merged
    written = PROTOCOLS.spelt_out(upper.get("protocol")) or ()
    cleared = {*PROTOCOLS.keys_of(protocol)} - {*keys_read(protocol, learner), *written}
    return merged | {"protocol": {key: value for key, value in protocol.items() if key not in cleared}}


def _nest(parts: list[Any], value: Any, present: Any, place: str) -> Any:
    if not parts:
        return value
    head, *rest = parts
    if isinstance(present, list):
        if not isinstance(head, int) or head >= len(present):
            raise BadInput(f"{place}: '{head}' is no position in a list of {len(present)}. Count from 0.")
        item = _nest(rest, value, present[head], place)
        if rest and isinstance(present[head], dict):
            item = _merge(present[head], item, "item", Path())
        return [*present[:head], item, *present[head + 1 :]]
    return {head: _nest(rest, value, present.get(head) if isinstance(present, dict) else None, place)}


def _plain(value: Any) -> Any:
    """Convert Python's stand-ins for YAML values, such as tuples, ranges and NumPy's numbers."""
    if isinstance(value, Mapping):
        return {plain_key(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value


def _merge(lower: Any, upper: Any, key: str, folder: Path) -> Any:
    if key == "network.topology" and _names_a_file(upper):
        upper = {"file": upper}
    file_kind = FILE_KEYS.get(re.sub(r"^(network\.per_node|agents\.\w+)\.[^.]+", r"\1.*", key))
    if file_kind and isinstance(upper, str | PurePath):
        try:
            return str(find(file_kind, str(upper), folder).resolve())
        except BadInput as error:
            raise BadSetting(key, str(error)) from None
    kinds = _KINDS.get(re.sub(r"^agents\.(per_agent|groups)\.[^.]+\.(?=protocol$|learner$)", "", key))
    upper = kinds.spelt_out(upper) if kinds else upper
    if not isinstance(upper, dict):
        return upper
    merged = dict(lower) if isinstance(lower, dict) else {}
    if key.partition(".")[0] == "expect":
        return _merge_figures(merged, upper, key, folder)
    if kinds and (named := {name: located(upper[name], folder) for name in kinds.keys if name in upper}):
        upper = upper | named
        if kinds.chosen(merged | named) != kinds.chosen(merged):
            accepted = kinds.keys_of(merged | named)
            merged = {name: value for name, value in merged.items() if name in accepted}
    for name, value in upper.items():
        dotted = f"{key}.{name}" if key else str(name)
        if value is None:
            merged.pop(name, None)
            continue
        for replaced in _REPLACES.get(dotted, ()):
            if replaced not in upper:
                merged.pop(replaced, None)
        merged[name] = _merge(merged.get(name), value, dotted, folder)
    return merged


def _merge_figures(merged: dict[Any, Any], upper: dict[Any, Any], key: str, folder: Path) -> dict[Any, Any]:
    """A figure may be written with dots or nested. Both become nested, so that one overrides the other."""
    for dotted, value in upper.items():
        head, dot, rest = str(dotted).partition(".")
        name, value = plain_key(head), {rest: value} if dot else value
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merge(merged.get(name), value, f"{key}.{name}", folder)
    return merged


def _names_a_file(topology: Any) -> bool:
    if isinstance(topology, str):
        return "." in topology or topology.lower() in bundled("topology")
    return isinstance(topology, PurePath)

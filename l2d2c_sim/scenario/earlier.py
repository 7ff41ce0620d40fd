"""Scenarios from before 0.3.0, when every protocol had every key and ignored those that it did not read."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.plugins import declared
from l2d2c_sim.scenario.protocols import PROTOCOLS, beside_learner, keys_read

_KEYS = ("discovery", "hubs", "fanout", "queries_per_slot", "margin", "reply_window", "report_interval")


def lists_every_key(document: dict[Any, Any]) -> bool:
    """Those releases saved and printed all keys, with `report_interval` last. Today's lists it earlier."""
    protocol = document.get("protocol")
    listed = [key for key in protocol if key in _KEYS] if isinstance(protocol, dict) else []
    return len(listed) == len(_KEYS) and listed[-1] == _KEYS[-1]


def without_unread_keys(settings: dict[Any, Any]) -> dict[Any, Any]:
    """Give the settings of the same run, in a form that today's protocols accept."""
    settings = deepcopy(settings)
    with suppress(BadSetting, AttributeError, TypeError):  # Validation says what is wrong with such a file.
        common, learner = dict(settings["protocol"]), settings.get("learner", {})
        holders = [settings, *settings.get("agents", {}).get("per_agent", {}).values()]
        classes = []
        for holder in (holder for holder in holders if holder.get("protocol")):
            whole = common | holder["protocol"]
            protocol, *strategy = PROTOCOLS.classes_of(beside_learner(whole, learner))
            classes += [protocol, *strategy]
            # An agent's own protocol got these from the scenario's, which may now lack them.
            own = holder["protocol"] | {
                key: whole[key] for key in whole if key not in keys_read(common, learner)
            }
            holder["protocol"] = {key: own[key] for key in own if key in keys_read(whole, learner)}
            if holder["protocol"].get("verify") and not protocol.passes_over:
                holder["protocol"]["verify"].pop("pass_over", None)
        if not any(kind.is_query for each in classes for kind in declared(each)):
            settings.get("network", {}).pop("query_drop", None)
        if "hubs" in common and "hubs" not in settings["protocol"]:
            _name_hubs(settings.get("faults", ()), common["hubs"])
    return settings


def _name_hubs(faults: list[dict[str, Any]], hubs: int | list[int]) -> None:
    """A fault could strike the first hubs that `protocol.hubs` named, under any discovery."""
    ids = list(range(hubs)) if isinstance(hubs, int) else hubs
    for fault in faults:
        fault |= {
            verb: ids[: who["hubs"]] for verb, who in fault.items() if isinstance(who, dict) and "hubs" in who
        }

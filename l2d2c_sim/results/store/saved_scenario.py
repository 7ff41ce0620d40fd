"""The scenario in a run's or an agent's folder: scenario.yaml, and a copy of each file that it names."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.scenario.documents import read_document, to_yaml
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.loading import portable, read_layers, resolve
from l2d2c_sim.scenario.protocols import MembershipSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.scenario.units import format_duration
from l2d2c_sim.tasks.floors import with_floors

SCENARIO = "scenario.yaml"
_HEADER = "# Resolved by l2d2c-sim. Running this file repeats the run.\n"


def save_scenario(folder: Path, scenario: Scenario) -> None:
    settings, files = portable(scenario)
    write_atomically(folder / SCENARIO, _HEADER + to_yaml(settings))
    for name, path in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_bytes(path.read_bytes())


def holds_scenario(folder: Path) -> bool:
    """Say whether the folder has a scenario.yaml that a run or an agent wrote."""
    path = folder / SCENARIO
    return path.is_file() and path.read_bytes().startswith(_HEADER.strip().encode())


def saved_inputs(folder: Path) -> set[str]:
    """Give the names of the copies that belong to the folder's scenario. This runs none of its code."""
    try:
        settings = read_document(folder / SCENARIO)[0]
    except BadInput:
        return set()
    named = {
        value.partition(":")[0].partition("/")[0] for _, value in _leaves(settings) if isinstance(value, str)
    }
    copies = [path for path in folder.glob("input-*") if path.name in named]
    inner = (path for copy in copies if not copy.is_symlink() for path in copy.rglob("*"))
    files = (path for path in (*copies, *inner) if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in files}


def read_saved(folder: Path) -> Layers:
    """Release 0.1.0 did not scale Gymnasium tasks, so its masks are smaller, and its files do not say so."""
    layers = read_layers(folder / SCENARIO)
    tasks = layers.settings.get("tasks", {})
    if tasks.get("suite") == "gymnasium" and "scale" not in tasks:
        return layers.overridden({"tasks.scale": False}, "the saved scenario", Path())
    return layers


def scenario_in(folder: Path) -> Scenario:
    """Read the scenario as it was run. Release 0.1.0 saved no floors, so those are measured now."""
    scenario = resolve(read_saved(folder))
    return scenario.model_copy(update={"tasks": with_floors(scenario.tasks)})


def first_difference(one: Scenario, other: Scenario) -> str | None:
    """Say what differs first.

    Resolved settings are compared, because each release writes the same scenario its own way.
    """
    ours, theirs = _identity(one), _identity(other)
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            return f"{key} is {ours.get(key)} in the first and {theirs.get(key)} in the second"
    return None


def _identity(scenario: Scenario) -> dict[str, Any]:
    settings, files = portable(scenario)
    # Release 0.1 saved its default as 30 s, and an agent of that release must be able to go on.
    if isinstance(scenario.protocol, MembershipSettings):
        settings["protocol"]["probe_interval"] = format_duration(scenario.protocol.probe_period)
    if isinstance(scenario.learner, MaskPPOSettings):
        del settings["learner"]["device"]  # a run saves the one that it chose
    for env in settings["tasks"].get("envs", ()):
        env.pop("measured", None)  # only the values matter
    checksums = {name: sha256(path.read_bytes()).hexdigest()[:12] for name, path in files.items()}
    return dict(_leaves(settings)) | {f"the checksum of {name}": value for name, value in checksums.items()}


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{key}.{name}" if key else str(name))
    else:
        yield key, value

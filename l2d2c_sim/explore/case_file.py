"""A failure as a scenario file that fails by itself."""

import os
from copy import deepcopy
from pathlib import Path

from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.core.wording import broken_expectations
from l2d2c_sim.explore.trial import Trial
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.loading import code_references, file_references
from l2d2c_sim.scenario.plugins import file_in


def write_case(trial: Trial, path: Path) -> None:
    """Input files and plug-ins stay where they are, so that mending a plug-in makes the case pass."""
    settings, folder = deepcopy(trial.settings), path.resolve().parent
    for holder, key, _ in file_references(settings):
        holder[key] = os.path.relpath(holder[key], folder)
    for holder, key in code_references(settings):
        if code := file_in(holder[key]):
            holder[key] = f"{os.path.relpath(code, folder)}:{holder[key].rpartition(':')[2]}"
    remarks = ["Found by l2d2c-sim explore.", *broken_expectations(trial.broken).splitlines()]
    text = to_yaml({key: value for key, value in settings.items() if value not in ([], {})})
    write_atomically(path, "".join(f"# {remark}\n" for remark in remarks) + text)

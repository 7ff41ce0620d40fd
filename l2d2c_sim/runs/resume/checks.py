"""Whether a folder's run is the one that is asked to go on: the same scenario, code and device."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from l2d2c_sim.core.code import Checksums, changed, code_now, code_that_ran, forget_script
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.learning.devices import asked_for
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.live.journal import JOURNAL
from l2d2c_sim.results.store.folder import begun_runs, checkpoint_in, is_live
from l2d2c_sim.results.store.saved_scenario import SCENARIO, first_difference
from l2d2c_sim.runs.resume.journal import Journal
from l2d2c_sim.runs.saving import saved_code
from l2d2c_sim.scenario.loading import portable, read_layers, resolve
from l2d2c_sim.scenario.schema import Scenario


def place_of(folder: Path, scenario: Scenario) -> Path | None:
    """Say where in the folder a run of this scenario was begun, or give None if no run was."""
    if (folder / JOURNAL).exists():
        raise BadInput(f"{folder}: this is a live agent's folder. Give --out another.")
    problems = []
    for place in begun_runs(folder):
        if is_live(place):
            raise BadInput(
                f"{folder}: this holds a live run, which a simulation cannot go on with. "
                "Use another --out, or start again with --force."
            )
        if (problem := _difference(place, scenario)) is None:
            return place
        problems.append(problem)
    if problems:
        raise BadInput(
            f"{folder}: that run's scenario is not this one: {problems[0]}. "
            "Resume it with the same file, --set and --seed, or start again with --force."
        )
    return None


def _difference(folder: Path, scenario: Scenario) -> str | None:
    """Say what differs, other than how often the run is saved and whether it is watched."""
    try:
        saved = resolve(read_layers(folder / SCENARIO))
    except BadInput as error:
        return f"its own cannot be read ({error})"
    record = scenario.record.model_copy(update={"messages": saved.record.messages})
    return first_difference(saved.model_copy(update={"record": record}), scenario)


def saved_device(folder: Path) -> str:
    """It is auto for a learner that saves none."""
    return asked_for(resolve(read_layers(folder / SCENARIO)), "auto")


def makers_of(learner: Learner, earlier: dict[str, Any] | None) -> dict[str, Any]:
    """Say what computes a run. A resumed one also rests on the code that ran `earlier`."""
    code = code_that_ran()
    script = vars(sys.modules["__main__"])
    has_classes = any(
        isinstance(each, type) and each.__module__ == "__main__" for each in list(script.values())
    )
    # A script that only starts the run is edited to add `resume=True`.
    if not has_classes and "__main__" not in str(portable(learner.scenario)[0]):
        forget_script(code)
    return {**_hardware(learner), "code": (earlier["code"] if earlier else {}) | code}


def check_makers(folder: Path, learner: Learner) -> None:
    """A run that has left neither a checkpoint nor results may be started anew by any code."""
    with closing(Journal(checkpoint_in(folder))) as journal:
        makers = journal.makers
    if makers is None:
        device = saved_device(folder)  # its scenario.yaml stays
        known = {} if device == "auto" else {"device": device}
        makers = _hardware(learner) | known | {"code": saved_code(folder)}
    for key, value in _hardware(learner).items():
        if makers[key] != value:
            raise BadInput(
                f"{folder}: that run's {key} is {makers[key]}, and this one's would be {value}. "
                f"Resume it with --device {makers['device']}, or start again with --force."
            )
    check_code(folder, makers["code"])


def check_code(folder: Path, ran: Checksums) -> None:
    loaded = {name: checksum for name, checksum in code_that_ran().items() if name in ran}
    if names := changed(ran, code_now(ran.keys() - loaded.keys()) | loaded):
        raise BadInput(
            f"{folder}: the code of {', '.join(sorted(names)[:8])} has changed since that run began. "
            "Put it back, or start again with --force."
        )


def _hardware(learner: Learner) -> dict[str, Any]:
    return {"device": learner.device, "engine": learner.engine, "batch": learner.batch}

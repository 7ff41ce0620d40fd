"""One run of a study, with all that it needs, so that any process on any machine can run it."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import file_digest, sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from l2d2c_sim.core.code import Checksums, code_that_ran
from l2d2c_sim.core.errors import BadInput, RunFailed
from l2d2c_sim.core.imports import without_tokens
from l2d2c_sim.core.version import MODEL_VERSION, RUN_FORMAT, VERSION
from l2d2c_sim.plan.plan import Plan, make_plan
from l2d2c_sim.results.store.tensorboard_log import check_tensorboard
from l2d2c_sim.scenario.documents import to_yaml
from l2d2c_sim.scenario.loading import code_references, read_layers, resolve
from l2d2c_sim.scenario.plugins import installed_sources, named_classes
from l2d2c_sim.sim.definitions import Definitions

RECEIPT = "cell.json"
KEY_LENGTH = 16


class Cell(Struct, kw_only=True):
    """One run of a study, with its settings and the content of its input files."""

    name: str
    settings: str  # resolved, as JSON
    files: dict[str, bytes]
    device: str  # as the user asked for it
    makers: dict[str, Any]  # what computes it: versions, installed plug-ins, engine and device
    cost: float  # a guess at its seconds
    definitions: Definitions

    @property
    def inputs(self) -> dict[str, Any]:
        """Give all that decides the result, beside the settings."""
        files = {name: sha256(self.files[name]).hexdigest() for name in sorted(self.files)}
        return self.makers | files | {"the definitions in Python": self.definitions.checksum}

    @property
    def key(self) -> str:
        # A class from Python has a new name in each process, and is known by its checksum.
        settings = json.loads(without_tokens(self.settings))
        del settings["record"]["tensorboard"]  # A study may be resumed with it, and keep its finished runs.
        identity = json.dumps([settings, self.inputs], sort_keys=True)
        return sha256(identity.encode()).hexdigest()[:KEY_LENGTH]


class Receipt(Struct):
    """Written into a run's folder last: what it was made from, and a checksum of each file."""

    key: str
    settings: dict[str, Any]
    inputs: dict[str, Any]
    starts_ns: list[int]  # when each agent was meant to begin
    iteration_ns: int
    checksums: dict[str, str]
    code: Checksums = {}
    planned_ns: int = 0  # how long it was meant to last


def code_of(plan: Plan) -> dict[str, Any]:
    return {
        "version": VERSION,
        "model_version": MODEL_VERSION,
        "run_format": RUN_FORMAT,
        "plugins": sorted(checksum(path) for path in _plugin_sources(plan)),
    }


def _plugin_sources(plan: Plan) -> set[Path]:
    """List users' installed code, which a cluster's workers must share with the study's own machine.

    What lies beside a scenario is one of its input files instead.
    """
    sections = *plan.fleet.learners.values(), *(settings for _, settings in plan.protocols.values())
    bases = [
        base for each in sections for named in named_classes(each).values() for base in named.__mro__[:-1]
    ]
    modules = [base.__module__ for base in bases if "<locals>" not in base.__qualname__]
    modules += [reference.rpartition(":")[0] for reference in code_references(plan.scenario)]
    return {path for module in set(modules) - {"abc", "__main__"} for path in installed_sources(module)}


def engine_of(cell: Cell, is_elsewhere: bool = False) -> dict[str, Any]:
    """Say what `auto` comes to on this machine. Making the learner also checks its settings."""
    from l2d2c_sim.learning.learner import make_learner

    with _planned(cell, is_elsewhere) as plan:
        if plan.scenario.record.tensorboard:
            check_tensorboard()
        learner = make_learner(plan.scenario, cell.device)
    return {"engine": learner.engine, "device": learner.device}


class Destination(NamedTuple):
    """A run is written aside, but TensorBoard must find its events in one place throughout."""

    folder: Path
    events: Path


def run_cell(cell: Cell, to: Destination, threads: int, progress: Callable[[float], None]) -> None:
    from l2d2c_sim.runs.resume.results import Diverged
    from l2d2c_sim.runs.runner import Runner

    with _planned(cell, is_elsewhere=True) as plan:
        _check_makers(cell, code_of(plan))
        runner = Runner(plan, cell.name, threads, cell.device)
        runner.insists_on_workers = False
        folder, runner.event_folder = to
        was_begun = folder.exists()
        try:
            summary = runner.run(folder, report=False, progress=progress, resume=True).summary
        except (BadInput, Diverged):
            if not was_begun:
                raise
            shutil.rmtree(folder)  # its checkpoint is of other code or another machine, or is damaged
            summary = runner.run(folder, report=False, progress=progress).summary
    _check_makers(cell, {"engine": summary["engine"], "device": summary["device"]})
    agents = plan.scenario.agents
    starts = [plan.start(agent) for agent in range(agents.count)]
    checksums = {name: checksum(folder / name) for name in files_in(folder)}
    receipt = Receipt(
        cell.key,
        json.loads(cell.settings),
        cell.inputs,
        starts,
        agents.iteration_time,
        checksums,
        code_that_ran(),
        plan.duration,
    )
    (folder / RECEIPT).write_bytes(msgspec.json.encode(receipt))


def read_receipt(folder: Path) -> Receipt | None:
    try:
        return msgspec.json.decode((folder / RECEIPT).read_bytes(), type=Receipt)
    except (OSError, msgspec.DecodeError):
        return None


def damaged_file(folder: Path, suffixes: tuple[str, ...] = ("",)) -> str | None:
    """Name the first file that is not as the run left it."""
    receipt = read_receipt(folder)
    if receipt is None or not folder.name.endswith(receipt.key):
        return RECEIPT
    for name, expected in receipt.checksums.items():
        if name.endswith(suffixes) and not (
            (folder / name).is_file() and checksum(folder / name) == expected
        ):
            return name
    return None


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return file_digest(stream, "sha256").hexdigest()


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        if os.path.isabs(name) or ".." in Path(name).parts:
            raise RunFailed(f"the file '{name}' would lie outside its run's folder.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@contextmanager
def _planned(cell: Cell, is_elsewhere: bool) -> Iterator[Plan]:
    """Only the process that designed the study has its definitions already."""
    with TemporaryDirectory() as scratch:
        write_files(
            Path(scratch), cell.files | {"scenario.yaml": to_yaml(json.loads(cell.settings)).encode()}
        )
        if is_elsewhere:
            cell.definitions.define()
        layers = read_layers(Path(scratch) / "scenario.yaml")
        if is_elsewhere:
            cell.definitions.register(resolve(layers))
        yield make_plan(layers, as_saved=True)


def _check_makers(cell: Cell, found: Mapping[str, Any]) -> None:
    for key, value in found.items():
        if value != cell.makers[key]:
            raise RunFailed(
                f"this worker's {key} is {value}, and the study's is {cell.makers[key]}. "
                "Give all machines the same release, plug-ins and kind of device."
            )

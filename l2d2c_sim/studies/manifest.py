"""study.json: which run belongs to which group, so that the folder alone gives the tables again."""

from pathlib import Path

import msgspec
from msgspec import Struct

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import read_text, write_atomically
from l2d2c_sim.core.version import VERSION

# Raised when the files of a study's folder change shape.
STUDY_FORMAT = 1
MANIFEST = "study.json"
MAX_BYTES = 256_000_000

Value = str | int | float | bool


class Group(Struct):
    """The runs of a group differ only in their seed."""

    label: str
    arm: str | None
    values: dict[str, Value]  # of the varied keys
    overruled: dict[str, Value]  # those of them that the arm sets for itself
    baseline: int | None  # among the part's groups
    learner: str
    window_s: tuple[float, float | None] | None
    watches: list[str]
    runs: dict[int, str]  # by seed, the folder under runs/


class Part(Struct):
    """A part of a study has its groups, and says what is measured of them."""

    name: str
    description: str
    levels: list[float]
    times: list[tuple[float, str]]
    full_level: float
    best_return: float | None  # of every task
    show: list[str]
    agent: int | None  # whose training curve is drawn, if not that of all
    run_figures: list[str]
    groups: list[Group]
    # As the study's file gave them, for the report. Release 0.1 kept neither.
    scenario: str = ""
    choices: dict[str, dict[str, str]] = {}  # of each named arm and grid value, by axis and then name
    aggregate: str = "mean"


class Heading(Struct, kw_only=True):
    """study.json begins like this in every format."""

    format: int = STUDY_FORMAT
    version: str = VERSION


class Manifest(Heading, kw_only=True):
    """This is all of study.json."""

    name: str
    description: str
    overrides: list[str]
    warnings: list[str]
    parts: list[Part]
    notes: list[str] = []  # what was read from the input files, and what was assumed of them
    failures: dict[str, str] = {}  # by folder under runs/

    def write(self, folder: Path) -> None:
        write_atomically(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(self)).decode() + "\n")


class DamagedManifest(BadInput):
    """study.json cannot be read."""


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise BadInput(f"{folder}: no study is there, for there is no {MANIFEST}.")
    try:
        text = read_text(path, MAX_BYTES)
        heading = msgspec.json.decode(text, type=Heading)
        if heading.format <= STUDY_FORMAT:
            return msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, RecursionError, BadInput):
        raise DamagedManifest(
            f"{path}: this is damaged. The study's command with --resume writes it anew, and keeps the runs."
        ) from None
    raise BadInput(f"{folder}: this study is from the later version {heading.version}. Upgrade l2d2c-sim.")

"""Arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from l2d2c_sim.core.errors import BadInput

if TYPE_CHECKING:
    from l2d2c_sim.scenario.layers import Layers

ScenarioName = Annotated[str, Argument(metavar="SCENARIO", help="A scenario file, or a bundled name.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE ...", help="Change a setting: dotted key, YAML value."),
]
Seed = Annotated[int | None, Option(metavar="N", help="The same as --set seed=N.")]
Workers = Annotated[int | None, Option(metavar="N", help="Cores to use. By default, all.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where real learners train.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def parse_settings(settings: Sequence[str] | None) -> list[dict[str, Any]]:
    from l2d2c_sim.scenario.documents import parse_value

    parsed = []
    for setting in settings or ():
        key, equals, text = setting.partition("=")
        if not equals or not text.strip():
            raise BadInput(
                f"--set {setting}: write KEY=VALUE, such as agents.count=4. To clear a key, write null."
            )
        parsed.append({key.strip(): parse_value(text, f"--set {key}", key.strip())})
    return parsed


def check_new_file(path: Path, force: bool) -> Path:
    if path.is_dir() or not path.parent.is_dir():
        raise BadInput(f"{path}: give --out a file in a folder that exists.")
    if path.exists() and not force:
        raise BadInput(f"{path}: the file exists. Use another --out, or --force to replace it.")
    return path


def read_scenario(name: str, settings: Sequence[str] | None, seed: int | None) -> "Layers":
    from l2d2c_sim.scenario.loading import read_layers

    changes = [(key, value, "--set") for each in parse_settings(settings) for key, value in each.items()]
    layers = read_layers(name).changed(changes, Path())
    return layers if seed is None else layers.overridden({"seed": seed}, "--seed", Path())

"""The commands for studies and reports."""

import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from l2d2c_sim.cli.options import Device, Quiet, Settings, Workers, parse_settings
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.wording import counted

if TYPE_CHECKING:
    from l2d2c_sim.report.page.parts import Page, Table
    from l2d2c_sim.studies.analysis import Study

commands = Typer()

_MAX_LINES = 20


@commands.command("study")
def study(
    source: Annotated[str, Argument(metavar="STUDY", help="A study file, or a bundled name.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, a new folder under runs/.")] = None,
    workers: Workers = None,
    settings: Settings = None,
    seeds: Annotated[str | None, Option(metavar="N,N", help="These seeds instead of the study's.")] = None,
    part: Annotated[list[str] | None, Option(metavar="NAME", help="Only this part. Can be repeated.")] = None,
    device: Device = "auto",
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    resume: Annotated[bool, Option("--resume", help="Keep finished runs, and do the rest.")] = False,
    quiet: Quiet = False,
) -> None:
    """Run a study, and write its tables and report."""
    from l2d2c_sim.cli.display import note, progress_bar, warn
    from l2d2c_sim.studies import api

    told: list[str] = []
    bar: Callable[[float], None] | None = None

    def tell(warning: str) -> None:
        told.append(warning)
        warn([warning])

    with ExitStack() as stack:

        def begin(folder: Path, runs: int, finished: int) -> None:
            nonlocal bar
            if not quiet:
                print(f"{folder}: {runs - finished:,} to run, {finished:,} finished before.", file=sys.stderr)
            bar = stack.enter_context(progress_bar(Path(source).stem, quiet))

        done = api.study(
            source,
            parse_settings(settings),
            out=out,
            seeds=None if seeds is None else _seeds(seeds),
            parts=part or (),
            workers=workers,
            device=device.lower(),
            scheduler=scheduler,
            resume=resume,
            progress=lambda done: bar(done) if bar else None,
            warn=tell,
            begin=begin,
        )
    note(done.manifest.notes[:_MAX_LINES])
    warn([warning for warning in done.warnings if warning not in told][:_MAX_LINES])
    _show(done)
    if done.problems:
        raise Exit(1)


@commands.command("report")
def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a run or a study.")],
    export: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also write figures as PDF and SVG, and tables as LaTeX.")
    ] = None,
    all_runs: Annotated[bool, Option("--all-runs", help="Give every run of a study its report.")] = False,
    agent: Annotated[int | None, Option(metavar="N", help="Open a run's menus with this agent.")] = None,
    task: Annotated[int | None, Option(metavar="N", help="Likewise, with this task.")] = None,
    node: Annotated[int | None, Option(metavar="N", help="Likewise, with this row of run.nodes.")] = None,
) -> None:
    """Rebuild report.html from the recorded tables."""
    given = {"agent": agent, "task": task, "node": node}
    wanted = {name: value for name, value in given.items() if value is not None}
    if export is None:
        _rebuild(folder, all_runs, wanted)
        return
    from l2d2c_sim.cli.display import progress_bar
    from l2d2c_sim.report.page import export as exporting

    with exporting.open_browser() as browser:  # first, so that the lack of one is told at once
        page = _rebuild(folder, all_runs, wanted)
        with progress_bar("export", False, "drawing the page in a browser") as progress:
            exporting.export(page, export, browser, progress or (lambda done: None))
    print(f"Exported to {export}. {exporting.INDEX} there shows every file with its caption.")


def _rebuild(folder: Path, all_runs: bool, wanted: dict[str, int]) -> "Page":
    from l2d2c_sim.studies.manifest import MANIFEST

    if (folder / MANIFEST).exists():
        from l2d2c_sim.studies.api import rebuild

        if wanted:
            raise BadInput(
                f"--{min(wanted)}: this is for a run. Give one of the folders in {folder / 'runs'}."
            )
        _show(done := rebuild(folder, all_runs))
        return done.page
    from l2d2c_sim.cli.display import warn
    from l2d2c_sim.report.page.web import write_page
    from l2d2c_sim.results.store.run import load
    from l2d2c_sim.studies.run_reports import page_of_run

    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        run = load(folder)
    if all_runs:
        raise BadInput(f"--all-runs: this is for a study, and {folder} holds one run. Leave it out.")
    warn(str(each.message) for each in caught)
    write_page(page := page_of_run(run, wanted), folder / "report.html")
    print(folder / "report.html")
    return page


def describe_study(source: str, settings: list[str] | None, seed: int | None) -> str:
    """Give what `check` prints for a study."""
    from l2d2c_sim.studies.cell import engine_of
    from l2d2c_sim.studies.design import Design

    design = Design(source, parse_settings(settings), None if seed is None else [seed], (), "auto", engine_of)
    lines = []
    for part in design.manifest.parts:
        lines.append(f"{part.name}:")
        for group in part.groups:
            against = "" if group.baseline is None else f", against '{part.groups[group.baseline].label}'"
            against = ", a baseline" if against and part.groups[group.baseline or 0] is group else against
            lines.append(f"  {group.label}: {group.learner}, {counted(len(group.runs), 'seed')}{against}")
    lines += design.manifest.notes
    lines += [f"Warning: {warning}" for warning in design.manifest.warnings]
    return "\n".join([*lines, f"{counted(len(design.cells), 'distinct run')}."])


def is_study(source: str) -> bool:
    from l2d2c_sim.scenario.bundled import bundled
    from l2d2c_sim.scenario.documents import read_document

    if (path := Path(source).expanduser()).is_file():
        return bool(read_document(path)[0].keys() & {"scenario", "parts"})
    return source.lower() in bundled("study").keys() - bundled("scenario").keys()


def _seeds(text: str) -> list[int]:
    words = text.strip("[] ").replace(",", " ").split()
    if not all(word.isdecimal() and len(word) < 20 for word in words):
        raise BadInput(f"--seeds: write whole numbers with commas, such as 1,2,3, not '{text}'.")
    return [int(word) for word in words]


def _show(done: "Study") -> None:
    from l2d2c_sim.report.study.report import study_parts
    from l2d2c_sim.report.study.tables import main_tables, message_table

    parts = study_parts(done.about, done.tables)
    for part in parts:
        print(f"== {part.name}, over {part.window}. {part.label}\n")
        for table in *main_tables(part), *message_table(part):
            print(_as_text(table), end="\n\n")
    print("± is half the 95% interval over seeds.")
    if any(part.uses_iqm for part in parts):
        print("Brackets hold the 95% bootstrap interval, which is too narrow with few seeds.")
    print(f"Tables  {done.folder / 'results.csv'}, comparison.csv, figures/")
    print(f"Report  {done.folder / 'report.html'}")
    for problem in done.problems[:_MAX_LINES]:
        print(f"problem: {problem}", file=sys.stderr)
    if len(done.problems) > _MAX_LINES:
        print(f"And {len(done.problems) - _MAX_LINES:,} more: see results.csv.", file=sys.stderr)


def _as_text(table: "Table") -> str:
    """Headings wrap to the width of their figures."""
    from textwrap import wrap

    columns = []
    for heading, *cells in zip(table.header, *table.rows, strict=True):
        width = max(map(len, [*cells, *heading.split()]))
        columns.append((width, wrap(heading, width), cells))
    depth = max(len(words) for _, words, _ in columns)
    padded = [
        [(cell.rjust if at else cell.ljust)(width) for cell in [*[""] * (depth - len(words)), *words, *cells]]
        for at, (width, words, cells) in enumerate(columns)
    ]
    return "\n".join([table.title, *("  ".join(row).rstrip() for row in zip(*padded, strict=True))])

"""The commands for studies and reports."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

commands = Typer()


@commands.command("report")
def report(folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a run.")]) -> None:
    """Rebuild report.html from the recorded tables."""
    from l2d2c_sim.report.run_report import write_run_report
    from l2d2c_sim.results.run import load

    write_run_report(load(folder), folder / "report.html")
    print(folder / "report.html")

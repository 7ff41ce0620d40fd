"""The reports of a study's runs, which link to the study's and back.

A study may have thousands of runs, so only some get one unasked, and those share one copy of plotly's script.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from l2d2c_sim.core.files import write_atomically
from l2d2c_sim.report.page.parts import Links, Page
from l2d2c_sim.report.page.web import plotly_script, write_page
from l2d2c_sim.report.run.report import run_page
from l2d2c_sim.results.store.folder import REPORT
from l2d2c_sim.results.store.run import RunData, load
from l2d2c_sim.studies.folder import RUNS, run_folder
from l2d2c_sim.studies.manifest import MANIFEST, Manifest

MAX_UNASKED = 60


def page_of_run(run: RunData, wanted: Mapping[str, int] | None = None) -> Page:
    """The page links back, if the run lies in a study's folder."""
    page, parent = run_page(run, wanted), run.folder and run.folder.resolve().parent
    if parent and parent.name == RUNS and (parent.parent / MANIFEST).is_file():
        return replace(page, links=Links({"← The study’s report": f"../../{REPORT}"}))
    return page


def write_run_reports(study: Path, manifest: Manifest, anew: bool, all_runs: bool) -> dict[str, str]:
    """Give the address of each report that is there, by its run's name.

    One from before is kept, unless it is to be drawn `anew`.
    """
    groups = [[name for name in runs if run_folder(study, name).is_dir()] for runs in _groups(manifest)]
    finished = dict.fromkeys(name for runs in groups for name in runs)
    wanted = finished if all_runs else list(dict.fromkeys(runs[0] for runs in groups if runs))[:MAX_UNASKED]
    script = plotly_script()
    if wanted and (anew or not (study / script.name).is_file()):
        write_atomically(study / script.name, script.read_bytes())
    for name in wanted:
        folder = run_folder(study, name)
        if anew or not (folder / REPORT).is_file():
            write_page(page_of_run(load(folder)), folder / REPORT, script=f"../../{script.name}")
    paths = {name: run_folder(study, name) / REPORT for name in finished}
    return {name: quote(path.relative_to(study).as_posix()) for name, path in paths.items() if path.is_file()}


def _groups(manifest: Manifest) -> Iterator[list[str]]:
    return (list(group.runs.values()) for part in manifest.parts for group in part.groups)

"""`l2d2c_sim.study`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.results.store.folder import REPORT, locked, new_folder
from l2d2c_sim.scenario.loading import Source
from l2d2c_sim.studies.cluster import ClusterPool
from l2d2c_sim.studies.design import Design
from l2d2c_sim.studies.execution import explaining_full_disk, run_waiting
from l2d2c_sim.studies.folder import StudyFolder, check_usable, latest_folder
from l2d2c_sim.studies.local import LocalPool

if TYPE_CHECKING:
    from l2d2c_sim.studies.analysis import Study


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=3)


def study(
    source: Source,
    overrides: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    *,
    out: str | Path | None = None,
    seeds: Sequence[int] | None = None,
    parts: Sequence[str] = (),
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    resume: bool = False,
    progress: Callable[[float], None] | None = None,
    warn: Callable[[str], None] = _warn,
    begin: Callable[[Path, int, int], None] | None = None,
) -> "Study":
    """Run a study: a path, a bundled name, or a mapping with the keys of a study file.

    `overrides` has dotted keys and applies to every run. Without `out` the study gets a new folder under
    runs/. Bad input raises `BadInput` before anything runs. A run that fails raises nothing: it is passed to
    `warn`, and listed in the result's `problems`. `begin` is called with the folder, the number of distinct
    runs and how many of them are finished already, and `progress` with the part of the rest that is done.
    """
    if scheduler is not None and workers is not None:
        raise BadInput("--workers: with --scheduler, the cluster's workers run the study. Leave it out.")
    if out is not None:
        check_usable(Path(out), resume)
    changes = [overrides] if isinstance(overrides, Mapping) else overrides or []
    chosen = None if seeds is None else [int(seed) for seed in seeds]
    pool = LocalPool(workers) if scheduler is None else ClusterPool(scheduler, warn)
    with closing(pool), explaining_full_disk(out or "runs"):
        design = Design(
            source, changes, chosen, [parts] if isinstance(parts, str) else parts, device, pool.engine_of
        )
        name = design.manifest.name
        path = Path(out) if out is not None else latest_folder(name) if resume else new_folder(name)
        with locked(path):
            check_usable(path, resume)  # another process may have finished there meanwhile
            folder = StudyFolder(path, design.manifest, design.cells, design.all_parts, pool.code_now)
            for notice in *design.manifest.warnings, *folder.notices:
                warn(notice)
            if begin:
                begin(path, len(design.cells), len(design.cells) - len(folder.waiting))
            run_waiting(folder, pool, progress, warn)
            return _write_outputs(path)


def rebuild(folder: str | Path, all_runs: bool = False) -> "Study":
    """Make the tables and the reports again from a study's folder, finished or not."""
    with explaining_full_disk(folder), locked(Path(folder)):
        return _write_outputs(Path(folder), anew=True, all_runs=all_runs)


def _write_outputs(folder: Path, anew: bool = False, all_runs: bool = False) -> "Study":
    from l2d2c_sim.report.page.web import write_page
    from l2d2c_sim.report.study.report import study_page
    from l2d2c_sim.studies.analysis import analyse, write_tables
    from l2d2c_sim.studies.run_reports import write_run_reports
    from l2d2c_sim.studies.single_runs import add_single_runs

    done = analyse(folder)
    figures = add_single_runs(done)
    write_tables(done)
    reports = write_run_reports(folder, done.manifest, anew, all_runs)
    done.page = study_page(done.about, done.tables, figures, reports)
    write_page(done.page, folder / REPORT)
    return done

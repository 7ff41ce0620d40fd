"""A run's report.html, from its summary and tables alone."""

from pathlib import Path

from l2d2c_sim.report import headline
from l2d2c_sim.report.curriculum import curriculum_figures
from l2d2c_sim.report.learning import icr_figure, training_figure
from l2d2c_sim.report.page import Note, Page, Section
from l2d2c_sim.report.timeline import timeline_figures
from l2d2c_sim.report.topology import topology_figures
from l2d2c_sim.report.traffic import sharing_figure, totals
from l2d2c_sim.report.web import write_page
from l2d2c_sim.results.store.run import Run


def write_run_report(run: Run, path: Path) -> None:
    write_page(run_page(run), path)


def run_page(run: Run) -> Page:
    summary = run.summary
    sections = [
        Section("Warnings", headline.warnings(summary)),
        Section("Input files", [Note(note) for note in summary["notes"]]),
        Section("Expectations", headline.expectations(summary)),
        Section("Learning", [icr_figure(run), training_figure(run)]),
        Section("Faults", headline.recovery(summary)),
        Section("Curriculum", curriculum_figures(run)),
        Section("Messages", [*timeline_figures(run), *totals(summary)]),
        Section("Sharing", [sharing_figure(run)]),
        Section("Network", topology_figures(run)),
    ]
    caution = summary["learner"] in ("surrogate", "scripted") or summary["status"] != "complete"
    title = summary.get("name") or "Run"
    return Page(title, headline.headline(summary), sections, headline.run_label(summary), caution)

"""A run's report.html, from its summary and tables alone."""

from collections.abc import Mapping
from pathlib import Path

from l2d2c_sim.report.page.parts import Note, Page, Section
from l2d2c_sim.report.page.web import write_page
from l2d2c_sim.report.run import headline
from l2d2c_sim.report.run.contacts import contact_figures, contact_finding, read_contacts
from l2d2c_sim.report.run.curriculum import curriculum_figures
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.fault_names import named_faults
from l2d2c_sim.report.run.faults import fault_tables, outage_figures
from l2d2c_sim.report.run.findings import findings
from l2d2c_sim.report.run.knowledge import knowledge_figures
from l2d2c_sim.report.run.learning import icr_figure, read_icr, success_figures, training_figure
from l2d2c_sim.report.run.lifelong import lifelong_tables
from l2d2c_sim.report.run.load import load_figures
from l2d2c_sim.report.run.measures import measure_parts
from l2d2c_sim.report.run.sharing import Exchanges, sharing_figures
from l2d2c_sim.report.run.time_axis import TimeAxis
from l2d2c_sim.report.run.timeline import timeline_figures
from l2d2c_sim.report.run.topology import Drawing
from l2d2c_sim.report.run.traffic import totals
from l2d2c_sim.report.run.weights import weight_figures
from l2d2c_sim.results.store.run import Run


def write_run_report(run: Run, path: Path) -> None:
    write_page(run_page(run), path)


def run_page(run: Run, wanted: Mapping[str, int] | None = None) -> Page:
    """`wanted` may name an `agent`, a `task` and a `node`, which the menus then have and open with."""
    summary, facts = run.summary, RunFacts(run, wanted)
    faults, got, icr, contacts = named_faults(facts), Exchanges(facts), read_icr(facts), read_contacts(facts)
    time, drawing = TimeAxis(facts, faults), Drawing(facts, faults)
    returns = [
        icr_figure(facts, icr, time),
        *success_figures(facts, time),
        training_figure(facts, got, time),
        *knowledge_figures(facts, time),
        *lifelong_tables(facts),
    ]
    sections = [
        Section("Warnings", headline.warnings(summary)),
        Section("Input files", [Note(note) for note in summary["notes"]]),
        Section("Expectations", headline.expectations(summary)),
        Section("Learning" if summary["learns"] else "Returns", returns),
        Section("Measures", measure_parts(facts, time)),
        Section("Combined masks", weight_figures(facts, got, time)),
        Section(
            "Faults", [*fault_tables(facts, faults), *drawing.with_faults(), *outage_figures(facts, time)]
        ),
        Section("Moving links", contact_figures(facts, contacts, got, time)),
        Section("Sharing", sharing_figures(facts, got, time)),
        Section("Messages", [*timeline_figures(run, time), *totals(summary)]),
        Section("Network", [*load_figures(facts, time), *drawing.with_loads(not contacts.empty)]),
        Section("Curriculum", curriculum_figures(run)),
    ]
    return Page(
        summary["name"] or "Run",
        headline.headline(summary),
        sections,
        headline.run_label(summary),
        caution=not summary["learns"] or summary["status"] != "complete",
        findings=[*findings(facts, icr, got, faults), *contact_finding(facts, contacts)],
    )

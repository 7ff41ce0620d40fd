"""A run's report.html, from its summary and tables alone."""

from collections.abc import Mapping
from pathlib import Path

from l2d2c_sim.report.page.parts import Chapter, Page, Remark, page_title
from l2d2c_sim.report.page.web import write_page
from l2d2c_sim.report.run import headline
from l2d2c_sim.report.run.backbones import backbone_tables
from l2d2c_sim.report.run.carrying import spread_figures
from l2d2c_sim.report.run.curriculum import curriculum_figures
from l2d2c_sim.report.run.energy import energy_finding, energy_parts
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.faults import (
    contact_figures,
    contact_finding,
    fault_tables,
    outage_figures,
    read_contacts,
)
from l2d2c_sim.report.run.findings import findings
from l2d2c_sim.report.run.knowledge import knowledge_figures
from l2d2c_sim.report.run.learning import icr_figure, read_icr, success_figures, training_figure
from l2d2c_sim.report.run.lifelong import lifelong_tables
from l2d2c_sim.report.run.load import load_figures
from l2d2c_sim.report.run.measures import measure_parts
from l2d2c_sim.report.run.partitions import crossing_table
from l2d2c_sim.report.run.sharing import Exchanges, sharing_figures
from l2d2c_sim.report.run.swarm import field_figures, response_remarks
from l2d2c_sim.report.run.time_axis import TimeAxis, named_faults
from l2d2c_sim.report.run.timeline import timeline_figures
from l2d2c_sim.report.run.topology import Drawing
from l2d2c_sim.report.run.traffic import totals
from l2d2c_sim.report.run.weights import weight_figures
from l2d2c_sim.results.store.run import RunData


def write_run_report(run: RunData, path: Path) -> None:
    write_page(run_page(run), path)


def run_page(run: RunData, wanted: Mapping[str, int] | None = None) -> Page:
    """`wanted` may name an `agent`, a `task` and a `node`, which the menus then have and open with."""
    summary, facts = run.summary, RunFacts(run, wanted)
    faults, got, icr, contacts = named_faults(facts), Exchanges(facts), read_icr(facts), read_contacts(facts)
    time, drawing = TimeAxis(facts, faults), Drawing(facts, faults)
    moving = [*field_figures(facts, contacts, time), *spread_figures(facts, contacts, time)]
    returns = [
        *response_remarks(facts, contacts),
        icr_figure(facts, icr, time),
        *success_figures(facts, time),
        training_figure(facts, got, time),
        *knowledge_figures(facts, time),
        *lifelong_tables(facts),
    ]
    sections = [
        Chapter("Warnings", [Remark(text, warning=True) for text in summary["warnings"]]),
        Chapter("Input files", [Remark(note) for note in summary["notes"]]),
        Chapter("Expectations", headline.expectations(summary)),
        Chapter("Learning" if summary["learns"] else "Returns", returns),
        Chapter("Unlike agents", backbone_tables(facts)),
        Chapter("Measures", measure_parts(facts, time)),
        Chapter("Combined masks", weight_figures(facts, got, time)),
        Chapter(
            "Faults", [*fault_tables(facts, faults), *drawing.with_faults(), *outage_figures(facts, time)]
        ),
        Chapter("Moving links", [*moving, *contact_figures(facts, contacts, got, time)]),
        Chapter("Energy", energy_parts(facts, time)),
        Chapter("Sharing", [*sharing_figures(facts, got, time), *crossing_table(facts, got, faults)]),
        Chapter("Messages", [*timeline_figures(facts, time), *totals(summary)]),
        Chapter("Network", [*load_figures(facts, time), *drawing.with_loads(not contacts.empty)]),
        Chapter("Curriculum", curriculum_figures(facts)),
    ]
    return Page(
        page_title(summary["name"] or "Run", summary["overrides"]),
        headline.headline(facts),
        sections,
        headline.run_label(summary),
        caution=not summary["learns"] or summary["status"] != "complete",
        findings=[
            *findings(facts, icr, got, faults),
            *contact_finding(facts, contacts),
            *energy_finding(facts),
        ],
    )

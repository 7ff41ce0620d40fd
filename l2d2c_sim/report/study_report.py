"""A study's report.html, from study.json and its tables alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from l2d2c_sim.core.wording import counted
from l2d2c_sim.report.page import Figure, Note, Page, Part, Section
from l2d2c_sim.report.study_figures import MAX_PANELS, panel_figures, panels
from l2d2c_sim.report.study_part import StudyPart
from l2d2c_sim.report.study_tables import advantage_tables, main_tables, message_table

MAX_NOTES = 30


def study_parts(about: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> list[StudyPart]:
    return [StudyPart(number, settings, tables) for number, settings in enumerate(about["parts"], 1)]


def study_page(
    about: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], single_runs: Mapping[str, Sequence[Figure]]
) -> Page:
    """`about` is study.json with the `problems` and `warnings`. `single_runs` has figures by part."""
    parts, runs = study_parts(about, tables), tables["results"].drop_duplicates("run")
    finished = runs["status"] == "complete"
    headline = {
        "About": about["description"],
        "Runs": f"{finished.sum():,} of {len(runs):,} complete",
        "Groups": f"{sum(len(part.groups) for part in parts):,} in {counted(len(parts), 'part')}",
        "Changed with --set": " ".join(about["overrides"]),
    }
    sections = [Section("Problems", _notes(about["problems"]))]
    for part in parts:
        title = part.name if len(parts) > 1 else "Results"
        sections.append(Section(title, [*_of_part(part, len(parts) > 1), *single_runs.get(part.name, ())]))
    sections.append(Section("Input files", [Note(text) for text in about["notes"][:MAX_NOTES]]))
    sections.append(Section("Warnings", _notes(about["warnings"])))
    learners = dict.fromkeys(label for part in parts for label in part.learner_labels)
    rows = [(name, value) for name, value in headline.items() if value]
    caution = any(part.caution for part in parts)
    return Page(about["name"], rows, sections, f"Learner: {'; '.join(learners)}", caution)


def _of_part(part: StudyPart, introduced: bool) -> list[Part]:
    shown: list[Part] = []
    if introduced:
        shown.append(Note(f"{part.label}. {part.settings['description']}", warning=part.caution))
    shown += [*main_tables(part), *message_table(part)]
    every = panels(part)
    for number, panel in enumerate(every[:MAX_PANELS], 1):
        shown += panel_figures(part, panel, number)
    if len(every) > MAX_PANELS:
        shown.append(
            Note(f"{MAX_PANELS} of {len(every):,} sets of groups are drawn. The CSV files hold all.")
        )
    for watch in part.groups[0]["watches"]:
        shown += advantage_tables(part, watch)
    return shown


def _notes(texts: Sequence[str]) -> list[Part]:
    more = [f"And {len(texts) - MAX_NOTES:,} more: see results.csv."] * (len(texts) > MAX_NOTES)
    return [Note(text, warning=True) for text in [*texts[:MAX_NOTES], *more]]

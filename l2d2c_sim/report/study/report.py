"""A study's report.html, from study.json and its tables alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from l2d2c_sim.core.wording import counted, slug
from l2d2c_sim.report.page.parts import Block, Chapter, Figure, Page, Remark, Table, page_title
from l2d2c_sim.report.study import headline as in_words
from l2d2c_sim.report.study.figures import MAX_PANELS, iqm_figures, panel_figures, panels
from l2d2c_sim.report.study.part import StudyPart
from l2d2c_sim.report.study.tables import advantage_tables, main_tables, message_table, runs_table

MAX_NOTES = 30


def study_parts(about: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> list[StudyPart]:
    """Where there are several, the names of a part's figures begin with its own, or else with its number."""
    prefixes = [f"{slug(settings['name'])}-" for settings in about["parts"]]
    if "-" in prefixes or len(set(prefixes)) < len(prefixes):
        prefixes = [f"part{number}-" for number in range(1, len(prefixes) + 1)]
    return [
        StudyPart(prefix if len(prefixes) > 1 else "", settings, tables)
        for prefix, settings in zip(prefixes, about["parts"], strict=True)
    ]


def study_page(
    about: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    single_runs: Mapping[str, Sequence[Figure]],
    reports: Mapping[str, str],
) -> Page:
    """`about` is study.json with the `problems` and `warnings`. `single_runs` has figures by part, and
    `reports` the address of each run's report, for those that have one."""
    parts, runs = study_parts(about, tables), tables["results"].drop_duplicates("run")
    counts, is_alone = runs["status"].value_counts(), len(parts) == 1
    missing = [f"{counts[status]:,} {status}" for status in ("unfinished", "failed") if status in counts]
    headline = {
        "About": about["description"],
        "Runs": ", ".join([f"{counts.get('complete', 0):,} of {len(runs):,} complete", *missing]),
        "Groups": f"{sum(len(part.groups) for part in parts):,} in {counted(len(parts), 'part')}",
        "Warnings": f"{len(about['warnings']):,}, at the end of this page" if about["warnings"] else "",
        "Changed with --set": " ".join(about["overrides"]),
    }
    rows = [(name, value) for name, value in headline.items() if value]
    findings = [_unfinished(len(runs), missing)] * bool(missing)
    if is_alone:
        rows += in_words.design(parts[0])
        findings += [in_words.verdict(parts[0]), *in_words.differences(parts[0])]
    else:
        findings += [f"{part.name}: {in_words.verdict(part)}" for part in parts]
    sections = [Chapter("Problems", _notes(about["problems"]))]
    for part in parts:
        shown = [*([] if is_alone else _introduction(part)), *_results(part, reports)]
        shown += [replace(each, id=part.prefix + each.id) for each in single_runs.get(part.name, ())]
        labelled = [_of_part(each, part, is_alone) for each in shown]
        sections.append(Chapter("Results" if is_alone else part.name, labelled))
    sections.append(Chapter("Input files", [Remark(text) for text in about["notes"][:MAX_NOTES]]))
    sections.append(Chapter("Warnings", _notes(about["warnings"])))
    learners = dict.fromkeys(label for part in parts for label in part.learner_labels)
    label = f"{'UNFINISHED STUDY. ' * bool(missing)}Learner: {'; '.join(learners)}"
    caution = bool(missing) or any(part.caution for part in parts)
    title = page_title(about["name"], about["overrides"])
    return Page(title, rows, sections, label, caution, findings + in_words.chance(parts))


def _of_part(block: Block, part: StudyPart, is_alone: bool) -> Block:
    """What is exported must say which part it is of."""
    if isinstance(block, Table):
        return replace(block, label=part.label, caution=part.caution)
    if isinstance(block, Figure) and not is_alone:
        return replace(block, title=f"{part.name}: {block.title}")
    return block


def _seldom_evaluated(part: StudyPart) -> list[Block]:
    if not (groups := part.evaluated_only_at_ends):
        return []
    whose = "The runs" if len(groups) == len(part.groups) else f"The runs of {counted(len(groups), 'group')}"
    words = (
        f"{whose} were evaluated only at their start and end. So they have a final ICR, but no mean ICR and "
        "no time to a level. For those, shorten evaluation.every."
    )
    return [Remark(words)]


def _unfinished(runs: int, missing: Sequence[str]) -> str:
    return (
        f"The study is not finished: of {counted(runs, 'run')}, {' and '.join(missing)}. Each mean is over "
        "the seeds that finished, and a group without any is left out. Go on with --resume."
    )


def _introduction(part: StudyPart) -> list[Block]:
    """Say of a part what the page's head says if a study has only one."""
    about = Remark(f"{part.label}. {part.settings['description']}", warning=part.caution)
    design = Table("What is compared", ["What", "Settings"], in_words.design(part), text_columns=2)
    return [about, design, Remark(in_words.verdict(part), points=in_words.differences(part))]


def _results(part: StudyPart, reports: Mapping[str, str]) -> list[Block]:
    shown: list[Block] = [
        *_seldom_evaluated(part),
        *main_tables(part),
        *message_table(part),
        runs_table(part, reports),
        *iqm_figures(part),
    ]
    every = panels(part)
    for number, panel in enumerate(every[:MAX_PANELS], 1):
        shown += panel_figures(part, panel, f"-set{number}" if len(every) > 1 else "")
    if len(every) > MAX_PANELS:
        shown.append(
            Remark(f"{MAX_PANELS} of {len(every):,} sets of groups are drawn. The CSV files hold all.")
        )
    for watch in part.groups[0]["watches"]:
        shown += advantage_tables(part, watch)
    return shown


def _notes(texts: Sequence[str]) -> list[Block]:
    if len(texts) < 3:
        return [Remark(text, warning=True) for text in texts]
    more = [f"And {len(texts) - MAX_NOTES:,} more: see results.csv."] * (len(texts) > MAX_NOTES)
    return [Remark(f"There are {len(texts):,}:", warning=True, points=[*texts[:MAX_NOTES], *more])]

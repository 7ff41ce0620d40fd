"""What a study compared, and what came of it, in sentences."""

from collections.abc import Sequence

import pandas as pd

from l2d2c_sim.core.wording import counted
from l2d2c_sim.report.study_part import StudyPart
from l2d2c_sim.report.study_tables import column_name, difference, is_outside, main_metrics

MAX_SENTENCES = 6
MAX_CHOICES = 24


def design(part: StudyPart) -> list[tuple[str, str]]:
    """The scenario, the settings of each arm and grid value as the study's file gave them, and the seeds."""
    groups, written = part.groups, part.settings["choices"]
    rows = [("Scenario", part.settings["scenario"])] if part.settings["scenario"] else []
    axes = {name: [group["values"][name] for group in groups] for name in groups[0]["values"]}
    if groups[0]["arm"] is not None:
        axes["arm"] = [group["arm"] for group in groups]
    baselines = [groups[index] for index in {group["baseline"] for group in groups} - {None}]
    for name, column in axes.items():
        values = list(dict.fromkeys(map(str, column)))
        theirs = {str(group["arm"] if name == "arm" else group["values"][name]) for group in baselines}
        marks = {value: " (the baseline)" * (theirs == {value} and len(values) > 1) for value in values}
        if name in written:
            rows += [
                (f"{'Arm' if name == 'arm' else name} “{value}”{marks[value]}", written[name][value])
                for value in values[:MAX_CHOICES]
            ]
            rows += [("And", f"{len(values) - MAX_CHOICES:,} more")] * (len(values) > MAX_CHOICES)
        else:
            title = "Arms (their settings are in each run’s scenario.yaml)" if name == "arm" else name
            rows.append((title, _some([value + marks[value] for value in values], "; ")))
    return [*rows, ("Seeds", _some([str(seed) for seed in groups[0]["runs"]], ", "))]


def compared(part: StudyPart) -> pd.DataFrame:
    """The cells of the table of differences that have an interval."""
    rows = part.rows("comparison")
    if rows.empty:
        return pd.DataFrame(columns=["group", "outside"])
    rows = rows[rows["metric"].isin(main_metrics(part)) & rows["difference_low"].notna()]
    return rows.assign(outside=[is_outside(row) for row in rows.itertuples()])


def verdict(part: StudyPart) -> str:
    """The baseline, and how many differences from it are outside their intervals."""
    indices = sorted({group["baseline"] for group in part.groups} - {None})
    if not indices:
        return "No baseline is named, so no differences are formed."
    baselines = [part.groups[index] for index in indices]
    arms = {group["arm"] for group in baselines}
    if len(baselines) == 1:
        named = f"The baseline is “{part.named(baselines[0]['label'])}”."
    elif len(arms) == 1 < len({group["arm"] for group in part.groups}):
        named = f"The baseline is the arm “{arms.pop()}” with the same grid values."
    else:
        labels = _some([f"“{group['label']}”" for group in baselines], ", ", 4)
        named = f"Each group’s baseline is the one of these that shares its other values: {labels}."
    rows = compared(part)
    if rows.empty:
        return f"{named} No difference from it has an interval, which takes two finished seeds on both sides."
    count = int(rows["outside"].sum())
    size = f"{counted(len(rows), 'difference')} from it, in {counted(rows['group'].nunique(), 'group')}"
    return f"{named} Of {size}, {count:,} {'is' if count == 1 else 'are'} outside the 95% interval around 0."


def differences(part: StudyPart) -> list[str]:
    """A sentence for each group that differs from its baseline."""
    rows, order, sentences = compared(part), main_metrics(part), []
    for label, own in rows[rows["outside"].astype(bool)].groupby("group", sort=False):
        ordered = sorted(own.itertuples(), key=lambda row: order.index(row.metric))
        words = "; ".join(f"{column_name(part, row.metric)}: {difference(row)}" for row in ordered)
        sentences.append(f"“{part.named(label)}” differs in {words}.")
    if len(sentences) > MAX_SENTENCES:
        more = len(sentences) - MAX_SENTENCES + 1
        sentences[MAX_SENTENCES - 1 :] = [
            f"{more:,} more groups differ: see the bold cells of the differences."
        ]
    return sentences


def chance(parts: Sequence[StudyPart]) -> list[str]:
    """What so many comparisons would show if nothing differed."""
    if not (count := sum(len(compared(part)) for part in parts)):
        return []
    return [
        f"That is {counted(count, 'comparison')}, and the intervals are not widened for their number. Where "
        "nothing differs, about 1 in 20 is outside by chance, and one inside does not show that two groups "
        "are equal."
    ]


def _some(texts: Sequence[str], between: str, most: int = MAX_CHOICES) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return between.join(texts[:most]) + more

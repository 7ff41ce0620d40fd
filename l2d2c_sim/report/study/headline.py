"""What a study compared, and what came of it, in sentences."""

from collections.abc import Sequence

import pandas as pd

from l2d2c_sim.core.wording import counted
from l2d2c_sim.report.study.part import StudyPart
from l2d2c_sim.report.study.tables import column_name, difference, is_outside, main_metrics

MAX_NAMED = 3
MAX_CHOICES = 24
FEW_SEEDS = 10


def design(part: StudyPart) -> list[tuple[str, str]]:
    """List the scenario, the settings of each arm and grid value as the study's file gave them, and the
    seeds.
    """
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
    """Give the cells of the table of differences that have an interval."""
    rows = part.rows("comparison")
    if rows.empty:
        return pd.DataFrame(columns=["group", "outside"])
    rows = rows[rows["metric"].isin(main_metrics(part)) & rows["difference_low"].notna()]
    return rows.assign(outside=[is_outside(row) for row in rows.itertuples()])


def verdict(part: StudyPart) -> str:
    """Name the baseline, and say how many differences from it are outside their intervals."""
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
    interval = "95% bootstrap interval" if part.uses_iqm else "95% interval"
    return f"{named} Of {size}, {count:,} {'is' if count == 1 else 'are'} outside the {interval} around 0."


def differences(part: StudyPart) -> list[str]:
    """Write a sentence for each metric in which a group differs from its baseline."""
    rows, sentences = compared(part), []
    for metric in main_metrics(part) if not rows.empty else ():
        own = rows[rows["metric"] == metric]
        outside = own[own["outside"]]
        sides = {"higher": outside[outside["difference"] > 0], "lower": outside[outside["difference"] < 0]}
        said = [f"{side} in {_groups(part, some, len(own))}" for side, some in sides.items() if len(some)]
        if said:
            sentences.append(f"{column_name(part, metric)}: {'; '.join(said)}.")
    return sentences


def _groups(part: StudyPart, rows: pd.DataFrame, of: int) -> str:
    """A few are named with their differences. Of many, the number and range are given."""
    if len(rows) <= MAX_NAMED:
        return ", ".join(f"“{part.named(row.group)}” ({difference(row)})" for row in rows.itertuples())
    least, *_, most = rows.sort_values("difference", key=abs).itertuples()
    count = f"all {of:,}" if len(rows) == of else f"{len(rows):,} of {of:,}"
    return f"{count} groups, from {difference(least)} to {difference(most)} in “{part.named(most.group)}”"


def chance(parts: Sequence[StudyPart]) -> list[str]:
    """Say what so many comparisons would show if nothing differed."""
    if not (count := sum(len(compared(part)) for part in parts)):
        return []
    seeds = min(
        (compared(part)["pairs"].min() for part in parts if part.uses_iqm and len(compared(part))),
        default=FEW_SEEDS,
    )
    often = "about 1 in 20 is outside by chance"
    if seeds < FEW_SEEDS:
        often = f"far more than 1 in 20 are outside by chance, for a bootstrap of {seeds} seeds is too narrow"
    return [
        f"That makes {counted(count, 'comparison')}, and the intervals are not widened for their number. "
        f"Where nothing differs, {often}. One that is inside does not show that two groups are equal."
    ]


def _some(texts: Sequence[str], between: str, most: int = MAX_CHOICES) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return between.join(texts[:most]) + more

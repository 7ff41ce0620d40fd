"""The tables of a study's report, which the command line prints too."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd

from l2d2c_sim.core.wording import watch_name
from l2d2c_sim.report.page.glossary import metric_name
from l2d2c_sim.report.page.parts import MISSING, Links, Strong, Table
from l2d2c_sim.report.study.part import StudyPart, estimate, metric_format, percent, plain

Cell = Callable[[Any], str]  # from a row of a CSV file

_INTERVAL = "± is half the 95% Student-t interval over seeds, and one seed gives none."
_BOOTSTRAP = (
    "Brackets hold the 95% bootstrap interval, which resamples whole runs. With few seeds it is too narrow, "
    "and one gives none."
)


def main_metrics(part: StudyPart) -> list[str]:
    watches, rows = part.groups[0]["watches"], part.rows("comparison")
    watch = "each" if "each" in watches else watches[0]
    metrics = ["window.mean_training_return", f"window.icr.{watch}"]
    if not rows.empty and not rows.loc[rows["metric"] == metrics[1], "measured"].all():
        # Some runs were evaluated too seldom for a mean over time.
        metrics[1:] = [*[metrics[1]] * _is_measured(rows, metrics[1]), f"icr.{watch}"]
    if part.uses_iqm:
        metrics = ["window.training_score", f"score.{watch}"]
    metrics += ["success"] * _is_measured(rows, "success")
    metrics += ["energy_j", "return_per_joule"] * _is_measured(rows, "energy_j")
    metrics += ["control_per_query", "window.control_bytes_per_agent", "window.bytes_per_agent"]
    # `final_icr` is another name of the collective's.
    shown = [name for name in part.settings["show"] if name != "final_icr" or "icr.collective" not in metrics]
    known = set(rows["metric"])
    return [name for name in dict.fromkeys([*metrics, *shown]) if name in known]


def _is_measured(rows: pd.DataFrame, metric: str) -> bool:
    return bool(rows.loc[rows["metric"] == metric, "measured"].any())


def column_name(part: StudyPart, metric: str) -> str:
    has_window = part.groups[0]["window_s"] and not metric.startswith("window.")
    return metric_name(metric) + (", whole run" if has_window else "")


def is_outside(row: Any) -> bool:
    """Say whether a difference is further from 0 than half its interval, and than rounding could take it."""
    rounding = 1e-9 * abs(row.difference if pd.isna(row.mean) else row.mean)
    return bool(row.difference_low > rounding or row.difference_high < -rounding)


def difference(row: Any) -> str:
    """One that is outside its interval is bold, and has enough digits not to read as 0."""
    show = metric_format(row.metric)
    if is_outside(row) and show(abs(row.difference)) == show(0):
        show = "{:.2g}".format
    text = estimate(row.difference, row.difference_high, show, True, _low(row, "difference"))
    return Strong(text) if is_outside(row) else text


def _low(row: Any, column: str) -> float | None:
    return getattr(row, f"{column}_low") if row.aggregate == "iqm" else None


def main_tables(part: StudyPart) -> list[Table]:
    """These are the means or IQMs, and against the baseline the differences, ratios and transfer."""
    rows = part.rows("comparison")
    if rows.empty:
        return []

    def table(
        title: str, rows: pd.DataFrame, metrics: list[str], count: str, cell: Cell, about: str
    ) -> Table:
        columns = {name: column_name(part, name) for name in metrics}
        return _pivot(part, title, rows, "metric", columns, count, cell, about, "comparison.csv")

    metrics = main_metrics(part)
    if part.uses_iqm:
        title, cell, interval = "Interquartile means (IQM)", _iqm, _BOOTSTRAP
        about = f"Training scores and bytes cover {part.window}. Scores and success are taken "
        about += f"over seeds and tasks, and the rest over seeds. {interval}"
        bold = "A difference is that of the two IQMs, and is bold if its 95% bootstrap interval leaves out 0."
    else:
        title, cell, interval = "Means", _mean, _INTERVAL
        about = f"Training returns, mean ICRs and bytes an agent cover {part.window}. {interval}"
        bold = "A bold difference is further from 0 than its ±, which is half the 95% interval."
    tables = [table(title, rows, metrics, "seeds", cell, about)]
    if not (paired := rows[rows["pairs"] > 0]).empty:
        names = paired["baseline"].unique()
        against = f"“{part.named(names[0])}”" if len(names) == 1 else "the baseline"
        about = "Each run is paired with the baseline’s run of the same seed and other grid values."
        floor = "Returns and ICRs count from their floor."
        tables.append(
            table(f"Difference from {against}", paired, metrics, "pairs", difference, f"{about} {bold}")
        )
        tables.append(table(f"Ratio to {against}", paired, metrics, "pairs", _ratio, f"{about} {floor}"))
        if _is_measured(paired, "transfer"):
            about = (
                "Transfer is (A − B) / (1 − B). A is the mean score of training in an agent’s first slot on "
                f"a task, and B is the same for the baseline’s run of that seed. {interval}"
            )
            columns = ["first_slot_score", "transfer"]
            tables.append(table(f"Transfer against {against}", rows, columns, "seeds", cell, about))
    return tables


def message_table(part: StudyPart) -> list[Table]:
    rows = part.rows("messages")
    if rows.empty:
        return []
    metrics = list(rows["metric"][rows["mean"] > 0].unique())
    about = f"Over {part.window}. A message that was cancelled, or found no way to its receiver, is left out."
    kinds = {name: name.removeprefix("window.per_agent.") for name in metrics}
    title, source = "Messages sent by an agent", "figures/messages.csv"
    return [_pivot(part, title, rows, "metric", kinds, "seeds", _sent, about, source)] if kinds else []


def runs_table(part: StudyPart, reports: Mapping[str, str]) -> Table:
    results = part.rows("results")
    complete = (results["status"] == "complete").groupby(results["group"]).sum()
    rows = []
    for group in part.groups:
        links = {f"seed {seed}": reports[run] for seed, run in group["runs"].items() if run in reports}
        done = f"{complete[group['label']]:,} of {len(group['runs']):,}"
        rows.append([part.named(group["label"]), done, Links(links) or MISSING])
    unlinked = sum(complete) > sum(run in reports for group in part.groups for run in group["runs"].values())
    about = "“l2d2c-sim report DIR --all-runs” draws the other reports." if unlinked else ""
    return Table("Runs", ["Group", "Complete", "Reports"], rows, about, text_columns=3)


def advantage_tables(part: StudyPart, watch: str) -> Iterator[Table]:
    def own(name: str) -> pd.DataFrame:
        rows = part.rows(name)
        return rows if rows.empty else rows[rows["watch"] == watch]

    def by_level(title: str, rows: pd.DataFrame, count: str, cell: Cell, about: str) -> Table:
        return _pivot(part, title, rows, "level", columns, count, cell, about, "figures/levels.csv")

    levels, who = own("levels"), watch_name(watch)
    columns = {level: f"{level * 100:g}%" for level in part.settings["levels"]}
    if not levels.empty:
        levels = levels[levels["level"].isin(part.settings["levels"])]
        about = (
            "Levels run from the ICR’s floor (0%) to the best ICR (100%). A level that a seed never reached "
            "has no mean."
        )
        yield by_level(f"Seconds to each level: {who}", levels, "seeds", _time, about)
        if not (paired := levels[levels["pairs"] > 0]).empty:
            about = "The baseline’s time to a level over the group’s."
            yield by_level(f"Time advantage (TA): {who}", paired, "pairs", _ta, about)
    if not (peaks := own("peak_pa")).empty:
        rows = [
            [
                part.named(row.group),
                str(row.seeds),
                estimate(row.mean, row.high),
                plain(row.time_s),
                plain(row.of_means),
            ]
            for row in peaks.itertuples()
        ]
        about = (
            "The highest mean of the seeds’ PA. The moment is chosen after the fact, so it flatters noise. "
            "The last column divides the mean curves instead."
        )
        header = ["Group", "Pairs", "Peak PA", "At (s)", "Peak PA of the means"]
        yield Table(f"Performance advantage (PA): {who}", header, rows, about, source="figures/peak_pa.csv")
    if not (times := own("times")).empty:
        full = (
            f"100% of the time is the baseline’s time to the level of {part.settings['full_level']:.0%}, "
            "and unknown if it never got there."
        )
        title = f"Time to each level, as a part of the whole: {who}"
        yield by_level(title, levels, "seeds", _time_part, full)
        moments, title = {time: time for time in times["time"]}, f"Level at each time: {who}"
        about = f"{full} A run that has ended keeps its last ICR."
        yield _pivot(part, title, times, "time", moments, "seeds", _performance, about, "figures/times.csv")


def _pivot(
    part: StudyPart,
    title: str,
    rows: pd.DataFrame,
    key: str,
    columns: dict[Any, str],
    count: str,
    cell: Cell,
    caption: str,
    source: str,
) -> Table:
    """Make a row for each group, and a column for each value of `key`."""
    body = []
    for label, own in rows[rows[key].isin(columns)].groupby("group", sort=False):
        cells = {getattr(row, key): cell(row) for row in own.itertuples()}
        body.append([part.named(label), str(own[count].iloc[0]), *(cells.get(at, MISSING) for at in columns)])
    return Table(title, ["Group", count.capitalize(), *columns.values()], body, caption, source=source)


def _mean(row: Any) -> str:
    if 0 < row.measured < row.seeds:
        return f"only in {row.measured} of {row.seeds}"
    return estimate(row.mean, row.high, metric_format(row.metric))


def _sent(row: Any) -> str:
    return "0" if row.mean == 0 else _mean(row)


def _iqm(row: Any) -> str:
    if row.measured < row.seeds:
        return _mean(row)
    return estimate(row.iqm, row.iqm_high, metric_format(row.metric), low=row.iqm_low)


def _ratio(row: Any) -> str:
    if row.metric.startswith("lifelong."):  # these have a sign, and lie around 0
        return MISSING
    show = (lambda times: f"{plain(times)}×") if row.ratio >= 10 else percent
    return estimate(row.ratio, row.ratio_high, show, low=_low(row, "ratio"))


def _not_reached(reached: int, of: int) -> str:
    return f"not reached in {of - reached} of {of}" if reached else "not reached"


def _time(row: Any) -> str:
    return (
        _not_reached(row.reached, row.seeds)
        if row.reached < row.seeds
        else estimate(row.time_s, row.time_s_high)
    )


def _ta(row: Any) -> str:
    return (
        _not_reached(row.both_reached, row.pairs)
        if row.both_reached < row.pairs
        else estimate(row.ta, row.ta_high)
    )


def _time_part(row: Any) -> str:
    if row.reached < row.seeds:
        return _not_reached(row.reached, row.seeds)
    return "100% unknown" if pd.isna(row.time_part) else estimate(row.time_part, row.time_part_high, percent)


def _performance(row: Any) -> str:
    if row.measured < row.seeds:
        return "100% unknown"
    return estimate(row.performance, row.performance_high, percent)

"""Messages over time: one by one in a short window, and counted over the whole run."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.time import SECOND
from l2d2c_sim.core.wording import readable_seconds, share
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Remark
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.headline import Summary, absent
from l2d2c_sim.report.run.time_axis import TimeAxis

WINDOW_S = 120
MAX_MARKS = 1500  # of each kind
MAX_BINS = 120

_LOST = "#A8A8A8"
_MAIN_KINDS = 4
_SYMBOLS = ("circle", "diamond", "square", "triangle-up", "triangle-down", "star", "pentagon", "hexagram")


def timeline_figures(facts: RunFacts, time: TimeAxis) -> list[Block]:
    """Draw the paper's Fig. 10 if single messages were recorded, and the counts over the whole run."""
    run = facts.run
    counts = run.table("message_counts", ["sent_s", "kind", "outcome", "count"])
    counts = counts[counts["outcome"] != "cancelled"]
    if counts.empty:
        sent = sum(total["sent"] for total in run.summary["messages"].values())
        return [absent(sent, "message", "No message was sent.")]
    colours = kind_colours(run.summary)
    if run.summary["messages_recorded"] == "counts":
        note = "This run recorded only counts. With record.messages: all, single messages are drawn too."
        return [_counts_figure(counts, colours, time), Remark(note)]
    return [_window_figure(facts, counts, colours, time), _counts_figure(counts, colours, time)]


def kind_colours(summary: Summary) -> dict[str, str]:
    """Colour each kind that was sent. A protocol's own kinds come first, and so keep theirs in every run."""
    sent = [kind for kind, total in summary["messages"].items() if total["sent"]]
    order = list(dict.fromkeys([*list(summary["messages"])[:_MAIN_KINDS], *sent]))
    return {kind: style.colour(order.index(kind)) for kind in sent}


def _busiest_window(
    counts: pd.DataFrame, end_of_run: float, payloads: list[str]
) -> tuple[float, float, bool]:
    masks = counts[counts["kind"].isin(payloads)]
    per_bin = (masks if len(masks) else counts).groupby("sent_s")["count"].sum()
    starts, totals = per_bin.index.to_numpy(), np.append(0, per_bin.cumsum())
    sums = totals[np.searchsorted(starts, starts + WINDOW_S)] - totals[:-1]
    start = max(0.0, min(float(starts[sums.argmax()]), end_of_run - WINDOW_S))
    return start, start + min(WINDOW_S, end_of_run or 1.0), len(masks) > 0


def _sample(facts: RunFacts, start: float, end: float) -> tuple[pd.DataFrame, Counter[str]]:
    """Give a row for what an agent sent at one moment, and the number of messages of each kind.

    The rows of the lowest hashes are kept. That favours no agent and no time, and needs little memory.
    """
    keys, totals = ["kind", "sent_s", "sender"], Counter[str]()
    kept = pd.DataFrame(columns=[*keys, "size", "sum"])
    wanted = ("sent_s", ">=", start), ("sent_s", "<=", end), ("outcome", "!=", "cancelled")
    for rows in facts.batches("messages", [*keys, "outcome"], *wanted):
        totals.update(rows["kind"].value_counts().to_dict())
        sends = rows.assign(size=1, sum=rows["outcome"] == "lost").drop(columns="outcome")
        sends = (pd.concat([kept, sends]) if len(kept) else sends).groupby(keys, as_index=False).sum()
        order = np.argsort(pd.util.hash_pandas_object(sends[keys[1:]], index=False).to_numpy(), kind="stable")
        kept = sends.iloc[order].groupby("kind").head(MAX_MARKS)
    return kept.sort_values(keys), totals


def _window_figure(facts: RunFacts, counts: pd.DataFrame, colours: dict[str, str], whole: TimeAxis) -> Figure:
    summary = facts.summary
    start, end, has_payloads = _busiest_window(counts, summary["sim_time_s"], summary["payload_kinds"])
    time = whole.window(start, end)
    sends, totals = _sample(facts, start, end)
    senders = max(summary["agents"], int(sends["sender"].to_numpy().max(initial=0)) + 1)
    lanes = {kind: sends[sends["kind"] == kind] for kind in colours if totals[kind]}
    data = [
        _marks(own, lane, senders, colours[kind], time) | {"name": style.text(kind)}
        for lane, (kind, own) in enumerate(lanes.items())
    ]
    sampled = {kind: drawn for kind, own in lanes.items() if (drawn := own["size"].sum()) < totals[kind]}
    busy_with = summary["payload_name"] if has_payloads else "messages"
    is_whole = summary["sim_time_s"] <= WINDOW_S
    caption = "The whole run." if is_whole else f"The {WINDOW_S} s in which most {busy_with} were sent."
    if sampled:
        parts = ", ".join(f"{drawn:,} of {totals[kind]:,} {kind}" for kind, drawn in sampled.items())
        caption += (
            f" Crowded lanes show a random sample from all senders ({parts}), so compare the lanes in the "
            "next figure, which counts every message."
        )
    caption += (
        " A mark is what one agent sent at one moment, so a broadcast is one mark; it is hollow if any of "
        "that was lost. Within a lane, senders run from the lowest id at the top to the highest."
    )
    labels = [
        style.text(kind) + (f"<br>{share(sampled[kind], totals[kind])} drawn" if kind in sampled else "")
        for kind in lanes
    ]
    yaxis = style.axis(
        "",
        **{"tickvals": list(range(len(lanes))), "ticktext": labels, "ticks": "", "ticklabelstandoff": 6},
        **{"range": [max(1, len(lanes)) - 0.5, -0.5], "showgrid": False},
    )
    rule = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"color": "#CCCCCC", "width": 1}}
    rules = [rule | {"y0": lane - 0.5, "y1": lane - 0.5} for lane in range(len(lanes))]
    height = 110 + min(72, 560 // max(1, len(lanes))) * max(1, len(lanes))
    layout = time.layout(height, yaxis=yaxis, shapes=rules, showlegend=False)
    title = "Message timeline" + " (a sample)" * bool(sampled)
    return Figure("message-timeline", title, caption + time.caption, data, layout)


def _marks(sends: pd.DataFrame, lane: int, senders: int, colour: str, time: TimeAxis) -> dict[str, Any]:
    symbol = _SYMBOLS[lane % len(_SYMBOLS)]
    symbols = [f"{symbol}-open" if lost else symbol for lost in sends["sum"]]
    return {
        "x": time.at(sends["sent_s"]),
        "y": style.numbers(lane + 0.8 * ((sends["sender"] + 0.5) / senders - 0.5), digits=4),
        "customdata": sends[["sender", "size", "sum"]].to_numpy(int).tolist(),
        "hovertemplate": "%{x:.3f} s: agent %{customdata[0]} sent %{customdata[1]}, lost %{customdata[2]}",
        "mode": "markers",
        "marker": {"color": colour, "symbol": symbols, "size": 6 if lane % len(_SYMBOLS) < 3 else 8},
    }


def _counts_figure(counts: pd.DataFrame, colours: dict[str, str], time: TimeAxis) -> Figure:
    """A bin is a whole number of the recorded ones, or else some would hold more of them than others."""
    starts = (counts["sent_s"].to_numpy() * SECOND).round().astype(np.int64)
    end = round(time.end * SECOND)
    recorded = int(np.gcd.reduce(starts)) or end
    width = recorded * math.ceil(end / recorded / MAX_BINS)
    # The recorded bins on both sides of a fault's edge are kept apart.
    cuts = [step(time.fault_edges * SECOND / recorded) * recorded for step in (np.floor, np.ceil)]
    edges = (
        np.unique(np.concatenate([np.arange(0, max(end, starts.max()) + width + 1, width), *cuts])) / SECOND
    )
    binned = (
        counts.assign(bin=time.bins(starts / SECOND, edges))
        .groupby(["kind", "outcome", "bin"])["count"]
        .sum()
    )
    kinds = [kind for kind in colours if kind in binned]
    data, panels = [], {}
    for row, kind in enumerate(kinds):
        number = str(row + 1) if row else ""
        top, height = 1 - row / len(kinds), 0.72 / len(kinds)
        highest = binned[kind].groupby("bin").sum().max()
        ticks = {"tickvals": [0, int(highest)], "tickformat": ",d", "tickfont": {"size": 11}}
        domain = [max(0.0, top - 1 / len(kinds)), top - 1 / len(kinds) + height]
        panels[f"yaxis{number}"] = style.axis("", domain=domain, range=[0, int(highest) * 1.05], **ticks)
        for outcome, colour in (("delivered", colours[kind]), ("lost", _LOST), ("in_flight", style.INK)):
            if outcome in binned[kind]:
                bars = binned[kind][outcome]
                left, right = edges[bars.index], edges[bars.index + 1]
                place = {
                    "x": time.at((left + right) / 2),
                    "width": time.at(right - left),
                    "yaxis": f"y{number}",
                }
                name = f"{style.text(kind)} {outcome}"
                data.append(style.bars(bars.tolist(), colour, name=name) | place)
    above = {"xref": "paper", "yref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom"}
    names = [
        above | {"text": style.text(kind), "y": panel["domain"][1], "font": {"size": 11}, "showarrow": False}
        for kind, panel in zip(kinds, panels.values(), strict=True)
    ]
    anchor = f"y{len(kinds)}" if len(kinds) > 1 else "y"
    height = 100 + max(160, min(76 * len(kinds), 640), 56 * len(kinds))
    layout = time.layout(height, anchor, annotations=names, barmode="stack", showlegend=False, **panels)
    caption = f"A bar is the messages sent in {readable_seconds(width / SECOND)}"
    caption += ", or less beside a fault’s start or end" * (width > recorded and time.splits(width / SECOND))
    caption += ", and each kind has its own scale. Lost messages are stacked on top, in grey."
    if time.splits(recorded / SECOND):
        caption += " The bar in which a fault starts or ends holds messages from both sides of that."
    if (counts["outcome"] == "in_flight").any():
        caption += " Those that the run’s end left in flight are black."
    return Figure("message-counts", "Messages over the whole run", caption + time.caption, data, layout)

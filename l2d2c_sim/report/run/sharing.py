"""Who got what from whom, and when."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import counted, readable_seconds
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Remark, Variant
from l2d2c_sim.report.run.facts import RunFacts, blocks, sample
from l2d2c_sim.report.run.headline import absent
from l2d2c_sim.report.run.time_axis import NamedFault, TimeAxis, partitions

MAX_CELLS = 64  # along each side
MAX_BINS = 90
MAX_SHADED = 40
MAX_MARKS = 600  # in one drawing
ROOM = 12_000  # marks, over the whole menu

_ENDS = {"receiver": int, "provider": int}


class Exchanges:
    """These are the honest agents' refusals and their adoptions from peers, or without any the transfers that
    reached anyone but an adversary.

    `adoptions` also has the masks that an agent `made` from others, which have no one provider.
    """

    def __init__(self, facts: RunFacts) -> None:
        summary = facts.summary
        self.arrived = sum(summary["messages"][kind]["delivered"] for kind in summary["payload_kinds"])
        columns = ["time_s", "kind", "agent", "peer", "task", "performance", "previous"]
        rows = facts.rows("events", columns, ("kind", "in", ["adopt", "reject"]))
        rows = facts.of_honest(rows).assign(refused=lambda own: own["kind"] == "reject").drop(columns="kind")
        rows = rows.rename(columns={"agent": "receiver", "peer": "provider"}).astype(_ENDS)
        self.adoptions, is_made = rows[~rows["refused"]], rows["provider"] == rows["receiver"]
        self.made, rows = int(is_made.sum()), rows[~is_made]
        has_messages = summary["messages_recorded"] == "all"
        can_show = self.arrived > 0 and (has_messages or rows.empty)
        self.are_transfers = summary["adoptions"] == self.made and can_show
        self.noun = "transfer" if self.are_transfers else "adoption"
        if self.are_transfers and has_messages:
            moved = transfers(facts).assign(refused=False)
            moved = moved[~moved["receiver"].isin(facts.adversaries)]
            rows = pd.concat([moved, rows[moved.columns]]) if len(rows) else moved
        self.rows = rows.astype(_ENDS).sort_values("time_s", kind="stable")


def transfers(facts: RunFacts) -> pd.DataFrame:
    """Give all that arrived anywhere. The run must have recorded single messages."""
    if not (kinds := facts.summary["payload_kinds"]):
        return pd.DataFrame(columns=["time_s", "receiver", "provider", "task"], dtype=float)
    wanted = ("kind", "in", kinds), ("outcome", "==", "delivered")
    moved = facts.rows("messages", ["arrived_s", "receiver", "sender", "task"], *wanted)
    return moved.rename(columns={"arrived_s": "time_s", "sender": "provider"})


def sharing_figures(facts: RunFacts, got: Exchanges, time: TimeAxis) -> list[Block]:
    summary = facts.summary
    if got.rows.empty and got.are_transfers:
        return [Remark("No peer’s mask was adopted whole. With record.messages: all, transfers are drawn.")]
    if got.rows.empty:
        return [
            absent(summary["adoptions"] - got.made, "adoption", f"No agent adopted a peer’s {facts.payload}.")
        ]
    return [_over_time(facts, got, time), _one_by_one(facts, got, time), *_matrix(facts, got)]


def _kinds(facts: RunFacts, got: Exchanges, faults: Sequence[NamedFault]) -> Iterator[tuple[str, str, Any]]:
    """Give each kind's name, colour and rows. A row belongs to the first kind that has it."""
    rows, verb = got.rows, "arrived" if got.are_transfers else "adopted"
    lying = rows["provider"].isin(facts.summary["adversaries"])
    yield "refused from an adversary", style.INK, rows["refused"] & lying
    yield "refused from an honest peer" if facts.adversaries else "refused", "#A8A8A8", rows["refused"]
    yield f"{verb} from an adversary", style.VERMILION, lying
    cuts = partitions(faults)
    during, across = np.zeros((2, len(rows)), bool)
    for cut in cuts:
        holds = cut.holds_at(rows["time_s"])
        during |= holds
        across |= holds & cut.divides(rows["receiver"], rows["provider"])
    yield f"{verb} across the cut" if got.are_transfers else "came before the cut", style.PURPLE, across
    if cuts and all(cut.sides == cuts[0].sides for cut in cuts):
        between = cuts[0].divides(rows["receiver"], rows["provider"])
        yield f"{verb} between the sides, while not cut", style.ORANGE, between
        yield f"{verb} within a side", style.BLUE, ~between
    yield f"{verb} within a side", style.SKY, during
    yield f"{verb} while nothing was cut" if cuts else verb, style.BLUE, np.ones(len(rows), bool)


def _over_time(facts: RunFacts, got: Exchanges, time: TimeAxis) -> Figure:
    edges, left = time.edges(MAX_BINS), np.ones(len(got.rows), bool)
    bins = time.bins(got.rows["time_s"], edges)
    kinds = []
    for name, colour, has in _kinds(facts, got, time.faults):
        if (own := left & np.asarray(has)).any():
            kinds.append((name, colour, np.bincount(bins[own], minlength=len(edges) - 1).tolist()))
        left &= ~own
    hover, places = f"{time.hover}: %{{y}} %{{fullData.name}}<extra></extra>", time.columns(edges)
    data = [
        style.bars(counts, colour, hatching, name=name, hovertemplate=hover, **places)
        for hatching, (name, colour, counts) in enumerate(reversed(kinds))
    ]
    what = "Transfers" if got.are_transfers else f"{facts.payload.capitalize()}s"
    ticks = style.whole_ticks(np.bincount(bins).max(), 5)
    yaxis = style.axis(f"{what} per {readable_seconds(time.bin_width(MAX_BINS))}", **ticks)
    layout = time.layout(280, yaxis=yaxis, barmode="stack", bargap=0, showlegend=True)
    caption = f"Every adoption from a peer{' by an honest agent' * bool(facts.adversaries)}."
    if got.are_transfers:
        where = "reached anyone but an adversary" if facts.adversaries else "arrived"
        caption = f"Every transfer of {facts.summary['payload_name']} that {where}. None was adopted whole."
        caption += " One that was refused counts a second time, as that." * bool(got.rows["refused"].any())
    caption += f" A bar lasts {time.bin_words(MAX_BINS)}."
    if got.rows["refused"].any():
        caption += (
            f" Refused means that a {facts.payload} earned far less than its claim when it was tried. "
            "A protocol may still adopt it for what it did earn."
        )
    if any(name == "came before the cut" for name, _, _ in kinds):
        caption += " One that came before the cut was adopted during it, when the agent’s iteration ended."
    return Figure("sharing-over-time", "Sharing over time", caption + time.caption, data, layout)


def _one_by_one(facts: RunFacts, got: Exchanges, time: TimeAxis) -> Figure:
    rows = got.rows
    ends = rows[["receiver", "provider"]].to_numpy()
    agents = np.unique(ends).tolist()
    menu = facts.menu("agent", agents, ROOM / min(MAX_MARKS, 2 * len(rows) / len(agents)))
    caption = "A line runs from the provider, a small dot, to the receiver."
    caption += " The colour gives the task." if rows["task"].notna().any() else ""
    caption += " The adversaries’ rows are shaded." * (0 < len(facts.adversaries) <= MAX_SHADED)
    caption += _server(facts, ends) + menu.remark + time.caption

    def variant(value: int | str, own: pd.DataFrame, title: str) -> Variant:
        drawn, remark = sample(own, MAX_MARKS, "lines")
        title += " (a sample)" if remark else ""
        return Variant({"agent": value}, _arrows(drawn, got, time), {}, title, caption + remark)

    title = "Who got what from whom, and when"
    variants = [variant("all", rows, title)]
    for agent in menu.values:
        own = rows[(ends[:, 0] == agent) | (ends[:, 1] == agent)]
        variants.append(variant(agent, own, f"What {facts.agent_name(agent)} got and gave"))
    default = menu.default if "agent" in facts.wanted else "all"
    shown = replace(menu, options={"all": "all agents", **menu.options}, default=default)
    highest, tasks = max(facts.summary["agents"] - 1, agents[-1]), facts.summary["tasks"]
    limits = [highest + max(0.5, highest / 40), -max(0.5, highest / 40)]
    colours = {"cmin": 0, "cmax": max(1, tasks - 1), **style.task_colours(tasks)}
    yaxis = style.axis("Agent", range=limits, **style.whole_ticks(highest, 16))
    band = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "layer": "below", "line": {"width": 0}}
    band["fillcolor"] = style.translucent(style.VERMILION, 0.15)
    shaded = sorted(facts.adversaries) if len(facts.adversaries) <= MAX_SHADED else []
    bands = [band | {"y0": agent - 0.4, "y1": agent + 0.4} for agent in shaded]
    layout = time.layout(
        400, yaxis=yaxis, shapes=bands, coloraxis=colours, showlegend=bool(rows["refused"].any())
    )
    return Figure("exchanges", title, caption, [], layout, menus=[shown], variants=variants)


def _arrows(rows: pd.DataFrame, got: Exchanges, time: TimeAxis) -> list[dict[str, Any]]:
    columns = {name: rows[name].to_numpy() for name in rows}
    times, receivers, providers = time.at(columns["time_s"]), columns["receiver"], columns["provider"]
    x = [each for moment in times for each in (moment, moment, None)]
    y = [each for ends in zip(providers.tolist(), receivers.tolist(), strict=True) for each in (*ends, None)]
    grey = {"marker": {"size": 3, "color": style.GREY}, "line": {"color": "#B8B8B8", "width": 0.7}}
    traces = [{"x": x, "y": y, "mode": "lines+markers", "hoverinfo": "skip", "showlegend": False, **grey}]
    has_task = ~pd.isna(columns["task"])
    for name, own in {got.noun: ~columns["refused"], "refused": columns["refused"]}.items():
        if not own.any():
            continue
        details, words = [providers[own].tolist()], f"{time.hover}: agent %{{y}} from %{{customdata[0]}}"
        marker: dict[str, Any] = {"size": 7, "color": style.BLUE, "line": {"color": style.INK, "width": 0.5}}
        if has_task[own].any():
            details.append(style.numbers(columns["task"][own]))
            words += ", task %{customdata[1]}"
            marker |= {"color": details[-1], "coloraxis": "coloraxis"}
        if name == "refused":
            marker = {"symbol": "x-thin", "size": 8, "line": {"color": style.VERMILION, "width": 2}}
        elif not got.are_transfers:
            details += [style.numbers(columns[key][own], 4) for key in ("previous", "performance")]
            words += "<br>its claim went from %{customdata[2]} to %{customdata[3]}"
        traces.append(
            {
                **{"name": name, "x": time.at(columns["time_s"][own]), "y": receivers[own].tolist()},
                "customdata": [list(each) for each in zip(*details, strict=True)],
                **{"mode": "markers", "marker": marker, "hovertemplate": f"{words}<extra>{name}</extra>"},
            }
        )
    return traces


def _server(facts: RunFacts, ends: np.ndarray) -> str:
    agents = facts.summary["agents"]
    return f" Number {agents} is the server." if (ends == agents).any() else ""


def _matrix(facts: RunFacts, got: Exchanges) -> list[Figure]:
    ends = got.rows.loc[~got.rows["refused"], ["receiver", "provider"]].to_numpy(int)
    if not len(ends):
        return []
    agents = max(facts.summary["agents"], int(ends.max()) + 1)
    block = math.ceil(facts.summary["agents"] / MAX_CELLS)
    side = math.ceil(agents / block)
    grid = np.zeros((side, side), int)
    np.add.at(grid, tuple((ends // block).T), 1)
    first, hover, names = (block - 1) / 2, "%{z} from %{customdata}", blocks("agent", agents, block)
    if block == 1:
        names = [facts.agent_name(agent) for agent in range(agents)]
    cells = style.heatmap(grid.tolist(), ("#FFFFFF", *style.BLUES[1:]), int(grid.max()), hover)
    cells["customdata"] = [[f"{provider} to {receiver}" for provider in names] for receiver in names]
    cells |= {"x0": first, "dx": block, "y0": first, "dy": block}
    cells["colorbar"] = style.colour_bar(f"{got.noun.capitalize()}s", **style.whole_ticks(grid.max()))
    cells |= {"texttemplate": "%{z}", "textfont": {"size": 11}} if side <= 16 else {}
    caption = f"{counted(len(ends), got.noun)} over the whole run, by provider and receiver."
    caption += _server(facts, ends)
    if block > 1:
        caption += f" Each row and column sums {block:,} consecutive agents."
    square = {"showgrid": False, "mirror": True, **style.whole_ticks(agents, 16)}
    xaxis, yaxis = style.axis("Provider", **square), style.axis("Receiver", autorange="reversed", **square)
    layout = style.layout(440, width=520, xaxis=xaxis, yaxis=yaxis)
    return [Figure("sharing", f"Who got {facts.summary['payload_name']} from whom", caption, [cells], layout)]

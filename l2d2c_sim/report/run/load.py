"""The load on each node: over time, and in all. Control and mask bytes stay apart."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import readable_bytes, readable_seconds
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Menu, Remark, Variant
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.time_axis import TimeAxis
from l2d2c_sim.report.run.topology import LOADS, load_name, node_label
from l2d2c_sim.scenario.units import parse_rate

MAX_ROWS = 48
MAX_BARS = 48
MAX_RANKS = 400
MAX_BINS = 120
MAX_LOAD_BINS = 512
ROOM = 40_000  # bins, over the whole menu

_COUNTING = "A message counts once at each node that sent, forwarded or received it, with any TCP headers."


def load_figures(facts: RunFacts, time: TimeAxis) -> list[Block]:
    if len(facts.nodes) < 2:
        return []
    nodes = facts.nodes.sort_values(["bytes", "node"], ascending=[False, True])
    totals = [_node_load(nodes, load, load_name(facts, load)) for load in LOADS]
    if not nodes["bytes"].any():
        return [*totals]
    first = next(facts.run.batches("loads", ["start_s", "end_s"], 1), None)
    if first is None:
        return [Remark("The release that made this run did not record the load over time."), *totals]
    width = first["end_s"][0].as_py() - first["start_s"][0].as_py()
    width *= np.ceil(facts.end / width / MAX_LOAD_BINS)  # the run may go on long after its last message
    edges = width * np.arange(np.ceil(facts.end / width - 1e-9) + 1)
    busiest = nodes.loc[nodes["bytes"] > 0, "node"].tolist()
    over_time = [_of_one_node(facts, busiest, edges, time), _of_all_nodes(facts, busiest, edges, time)]
    return [*over_time, *_transfer_times(facts, time), *totals]


def _rates(facts: RunFacts, nodes: list[int], edges: np.ndarray) -> dict[str, np.ndarray]:
    """Give each load in bit/s by node and bin. What left in the run's last instant is in the last bin."""
    rows = facts.rows("loads", ["start_s", "node", "mask_bytes", "control_bytes"], ("node", "in", nodes))
    width, bins = edges[1], len(edges) - 1
    columns = np.minimum(rows["start_s"] / width + 1e-6, bins - 1).astype(int)
    cells = np.searchsorted(nodes, rows["node"]), columns
    rates = {load: np.zeros((len(nodes), bins)) for load in LOADS}
    for load, grid in rates.items():
        np.add.at(grid, cells, 8 * rows[f"{load}_bytes"].to_numpy() / width)
    return rates


def _of_one_node(facts: RunFacts, busiest: list[int], edges: np.ndarray, time: TimeAxis) -> Figure:
    """It opens with a node that a fault struck or that has limits of its own, or else with the busiest."""
    agents = [facts.wanted.get("agent"), *(agent for fault in time.faults for agent in fault.agents[:1])]
    agents += map(int, facts.settings.get("network", {}).get("per_node", ()))
    homes = [facts.homes[agent] for agent in agents if agent in facts.homes]
    menu = facts.menu("node", sorted(busiest), ROOM / (len(edges) - 1), [*homes, *busiest])
    rates, variants = _rates(facts, menu.values, edges), []
    shared: dict[str, Any] = time.columns(edges) | {"hovertemplate": f"{time.hover}: %{{y:.3~s}}bit/s"}
    for row, node in enumerate(menu.values):
        data = [
            style.bars(style.numbers(rates[load][row], 4), LOADS[load][2], yaxis=axis, **shared)
            | {"name": style.text(load_name(facts, load))}
            for load, axis in zip(LOADS, ("y", "y2"), strict=True)
        ]
        data += _limits(facts, node, rates["mask"][row].max(), time)
        variants.append(Variant({"node": node}, data, title=f"Load on {facts.node_name(node)} over time"))
    caption = (
        f"The mean over each {readable_seconds(edges[1])}. {_COUNTING} A transfer is spread evenly over the "
        "time that it took, so a node that is saturated shows a plateau."
    )
    if any(len(variant.data) > len(LOADS) for variant in variants):
        caption += " A bar sums both directions and a limit binds only one, so bars can rise above its line."
    panel = {"rangemode": "nonnegative", "nticks": 4, "tickfont": {"size": 11}, "tickformat": "~s"}
    axes = {
        "yaxis": style.axis("bit/s", domain=[0.45, 1], **panel),
        "yaxis2": style.axis("bit/s", domain=[0, 0.37], **panel),
    }
    layout = time.layout(380, "y2", bargap=0, showlegend=True, **axes)
    caption += _straddling(edges, time) + menu.remark + time.caption
    return Figure("load", "Load over time", caption, [], layout, menus=[menu], variants=variants)


def _limits(facts: RunFacts, node: int, peak: float, time: TimeAxis) -> Iterator[dict[str, Any]]:
    """Draw a line for each steady limit of the node's one agent, if the load comes anywhere near it."""
    network, agents = facts.settings.get("network", {}), facts.nodes["agents"].iat[node]
    common = {} if network.get("topology", {}).get("file") else network  # a file may state its own
    stated = {int(agent): own for agent, own in network.get("per_node", {}).items()}
    for name, dash in (("uplink", "dash"), ("downlink", "dot")) if len(agents) == 1 else ():
        limit = stated.get(agents[0], {}).get(name) or common.get(name)
        if isinstance(limit, str) and peak >= (rate := parse_rate(limit)) / 4:
            ends = {"x": time.at([time.start, time.end]), "y": [rate, rate]}
            line = {"color": style.INK, "width": 1.5, "dash": dash}
            yield {"name": f"its {name}, {style.text(limit)}", **ends, "mode": "lines", "line": line}


def _of_all_nodes(facts: RunFacts, busiest: list[int], edges: np.ndarray, time: TimeAxis) -> Figure:
    nodes, variants, remark = sorted(busiest[:MAX_ROWS]), [], _straddling(edges, time) + time.caption
    if len(nodes) < len(busiest):
        remark += f" The busiest {len(nodes)} of the {len(busiest):,} nodes with any load are drawn."
    hover = f"%{{customdata}}, {time.hover}: %{{z:.3~s}}bit/s"
    for load, rates in _rates(facts, nodes, edges).items():
        grid = [style.numbers(np.where(row > 0, row, np.nan), 3) for row in rates]
        cells = style.heatmap(grid, LOADS[load][1:], float(rates.max()) or 1, hover, **time.columns(edges))
        cells |= {"ygap": int(len(nodes) <= 32), "colorbar": style.colour_bar("bit/s", tickformat="~s")}
        cells["customdata"] = [[style.text(facts.node_name(node))] * rates.shape[1] for node in nodes]
        title = f"Load of {load_name(facts, load)} on each node over time"
        variants.append(Variant({"load": load}, [cells], title=title, caption=_blank(facts, load) + remark))
    options = {load: load_name(facts, load) for load in LOADS}
    shown = Menu("load", options, "mask" if facts.summary["bytes_masks"] else "control")
    yaxis = style.rows_axis("Node", facts.nodes["name"].iloc[nodes].tolist())
    layout = time.layout(style.rows_height(len(nodes)), yaxis=yaxis)
    return Figure("load-map", "Load", "", [], layout, menus=[shown], variants=variants)


def _blank(facts: RunFacts, load: str) -> str:
    (other,) = LOADS.keys() - {load}
    return f"Blank means no {load_name(facts, load)}. The menu has another map for {load_name(facts, other)}."


def _straddling(edges: np.ndarray, time: TimeAxis) -> str:
    """The load was recorded in bins, which cannot be cut afterwards."""
    return " A bin in which a fault starts or ends holds traffic from both sides of that." * time.splits(
        edges[1]
    )


def _transfer_times(facts: RunFacts, time: TimeAxis) -> list[Block]:
    summary = facts.summary
    if summary["messages_recorded"] != "all" or not summary["payload_kinds"]:
        return []
    wanted = ("kind", "in", summary["payload_kinds"]), ("outcome", "==", "delivered")
    rows = facts.rows("messages", ["sent_s", "arrived_s"], *wanted)
    if rows.empty:
        return []
    edges = time.edges(MAX_BINS)
    took = (
        (rows["arrived_s"] - rows["sent_s"]).groupby(time.bins(rows["sent_s"], edges)).agg(["max", "median"])
    )
    middles = time.at((edges[took.index] + edges[took.index + 1]) / 2)
    data: list[dict[str, Any]] = [
        {
            **{"name": name, "x": middles, "y": style.numbers(took[column], 4), "mode": "markers"},
            **{"marker": marker, "cliponaxis": False},
            "hovertemplate": f"{time.hover}: %{{y}} s",
        }
        for name, column, marker in (
            ("slowest", "max", {"color": style.VERMILION, "size": 8, "symbol": "circle-open"}),
            ("median", "median", {"color": style.BLUE, "size": 4}),
        )
    ]
    caption = (
        f"From sending to arrival, for the transfers sent in each {time.bin_words(MAX_BINS)}. "
        "Those that never arrived are left out."
    )
    layout = time.layout(260, yaxis=style.axis("Time to arrive (s)", rangemode="tozero"), showlegend=True)
    title = f"How long {summary['payload_name']} took to arrive"
    return [Figure("transfer-times", title, caption + time.caption, data, layout)]


def _node_load(nodes: pd.DataFrame, load: str, what: str) -> Figure:
    """Draw a bar for each node, or for many a curve over their ranks, on which the busiest stay visible."""
    column, colour = f"{load}_bytes", LOADS[load][2]
    unit, size = style.byte_unit(nodes[column].max())
    caption = _COUNTING
    if len(nodes) <= MAX_BARS:
        shown = nodes.sort_values(column, ascending=False, kind="stable")
        shown = shown.sort_values("node") if nodes["name"].str.isdigit().all() else shown
        colours = [style.GREEN if hub else colour for hub in shown["hub"]]
        trace: dict[str, Any] = {"type": "bar", "x": list(range(len(shown))), "marker": {"color": colours}}
        trace["text"] = ["hub" * hub for hub in shown["hub"]]
        names, font = shown["name"].map(node_label).tolist(), {"size": 12 if len(shown) <= 16 else 9}
        xaxis = style.axis("Node", showgrid=False, tickvals=trace["x"], ticktext=names, tickfont=font)
        caption += " Hubs are green." if shown["hub"].any() else ""
    else:
        ranks = np.arange(1, len(nodes) + 1)
        if len(nodes) > MAX_RANKS:
            ranks = np.unique(np.geomspace(1, len(nodes), MAX_RANKS).round().astype(int))
            caption += f" {len(ranks)} of the {len(nodes):,} ranks are drawn."
        shown = nodes.sort_values([column, "node"], ascending=[False, True]).iloc[ranks - 1]
        trace = {"x": ranks.tolist(), "mode": "lines+markers", "marker": {"color": colour, "size": 4}}
        xaxis = style.axis("Node’s rank by load (log scale)", type="log", dtick=1)
    words = shown["name"].map(node_label) + ": " + shown[column].map(readable_bytes)
    trace |= {"y": style.numbers(shown[column] / size), "hovertext": words.tolist(), "hoverinfo": "text"}
    yaxis = style.axis(f"Load ({unit})", rangemode="nonnegative", autorangeoptions={"include": 0})
    layout = style.layout(340, xaxis=xaxis, yaxis=yaxis)
    return Figure(f"node-{load}", f"Bytes of {what} at each node", caption, [trace], layout, half=True)

"""The network drawn with its load, and the load on each node. Control and mask bytes stay apart."""

import math
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import readable_bytes
from l2d2c_sim.report import positions, style
from l2d2c_sim.report.page import Figure, Part
from l2d2c_sim.results.store.run import Run

MAX_NODES = 120
MAX_MAP_NODES = 800
MAX_LINKS = 1200
MAX_BARS = 48
MAX_RANKS = 400

_LOADS = {"mask": style.BLUES, "control": style.ORANGES}
_CLASSES = 4


def topology_figures(run: Run) -> list[Part]:
    nodes = run.table("nodes")
    if len(nodes) < 2:
        return []
    nodes = nodes.sort_values(["bytes", "node"], ascending=[False, True])
    return [*_drawings(run, nodes), *(_node_load(nodes, load) for load in _LOADS)]


def _drawings(run: Run, all_nodes: pd.DataFrame) -> list[Figure]:
    is_map = all_nodes["latitude"].notna().head(MAX_MAP_NODES).mean() >= 0.5
    nodes = all_nodes.head(MAX_MAP_NODES if is_map else MAX_NODES).sort_values("node", ignore_index=True)
    links = _links_among(run, nodes["node"])
    if links.empty and nodes["bytes"].any() and run.summary["backend"] == "live":
        return []  # real packets take routes that no agent sees
    pairs = list(links.index)
    caption = "A link’s shade gives its bytes, both directions summed. Busier nodes are larger."
    if is_map:
        points = positions.on_map(nodes, pairs)
        if guessed := int(nodes["latitude"].isna().sum()):
            caption += f" Nodes without coordinates ({guessed:,}) stand among their neighbours."
    elif (run.summary.get("topology") or {}).get("kind") in ("mesh", "ring"):
        points = positions.on_circle(len(nodes))
    else:
        points = positions.by_hops(len(nodes), pairs)
    if len(nodes) < len(all_nodes):
        caption += (
            f" The busiest {len(nodes):,} of {len(all_nodes):,} nodes are drawn, with the links among them."
        )
    if len(links) > MAX_LINKS:
        caption += f" Of these {len(links):,} links, the busiest {MAX_LINKS:,} are drawn."
    return [
        Figure(
            f"topology-{load}",
            f"Topology with {load} bytes",
            caption,
            [*_link_traces(links[f"{load}_bytes"], points, shades), *_node_traces(nodes, points, load)],
            _frame(points, is_map),
            half=not is_map,
        )
        for load, shades in _LOADS.items()
    ]


def _links_among(run: Run, nodes: pd.Series) -> pd.DataFrame:
    """Both directions summed, and indexed by the places of the two ends in `nodes`."""
    ids, loads = nodes.tolist(), ["mask_bytes", "control_bytes"]
    rows = run.table("links", ["source", "target", *loads], [("source", "in", ids), ("target", "in", ids)])
    rows = rows[rows["source"] != rows["target"]]
    ends = np.sort(np.searchsorted(ids, rows[["source", "target"]].to_numpy()), axis=1)
    return rows[loads].groupby([ends[:, 0], ends[:, 1]]).sum()


def _link_traces(loads: pd.Series, points: np.ndarray, shades: tuple[str, ...]) -> list[dict[str, Any]]:
    """A trace has one width, so links fall into classes: the unused, and equal parts of the greatest load."""
    loads = loads.nlargest(MAX_LINKS)
    classes = np.ceil(loads / max(1, loads.to_numpy().max(initial=0)) * _CLASSES).astype(int)
    thin = 1 if len(loads) <= 150 else 0.5
    traces = []
    for rank, members in loads.groupby(classes):
        ends = points[np.array(list(members.index))]
        path = np.concatenate([ends, np.full((len(ends), 1, 2), np.nan)], axis=1).reshape(-1, 2)
        limits = dict.fromkeys(map(readable_bytes, (members.min(), members.max())))
        line = {"color": shades[rank], "width": thin * (0.2 + 0.9 * rank)}
        traces.append(
            {
                "name": " to ".join(limits) if rank else "unused",
                **{"x": style.numbers(path[:, 0], 5), "y": style.numbers(path[:, 1], 5)},
                **{"mode": "lines", "hoverinfo": "skip"},
                "line": line if rank else {"color": "#CFCFCF", "width": 0.7},
            }
        )
    return traces


def _node_traces(nodes: pd.DataFrame, points: np.ndarray, load: str) -> list[dict[str, Any]]:
    loads = nodes[f"{load}_bytes"].to_numpy()
    largest = 22 if len(nodes) <= 40 else 14
    sizes = largest * np.sqrt(0.15 + 0.85 * loads / max(1, loads.max()))
    hosts, hubs = nodes["agents"].map(len).to_numpy() > 0, nodes["hub"].to_numpy(bool)
    roles = {
        "forwards only": (~hosts, "circle", "#D4D4D4"),
        "agent": (hosts & ~hubs, "circle", "white"),
        "hub": (hosts & hubs, "square", style.GREEN),
    }
    names = nodes["name"].map(_label).to_numpy()
    inside = len(nodes) <= 40 and nodes["name"].str.len().max() <= 2
    return [
        {
            "name": role,
            **{"x": style.numbers(points[chosen, 0], 5), "y": style.numbers(points[chosen, 1], 5)},
            "text": names[chosen].tolist(),
            "hovertext": [
                f"{name}: {readable_bytes(size)}"
                for name, size in zip(names[chosen], loads[chosen], strict=True)
            ],
            "mode": "markers+text" if len(nodes) <= 40 else "markers",
            "textposition": "middle center" if inside else "top center",
            "textfont": {"size": 10, "color": "white" if inside and role == "hub" else style.INK},
            **{"hoverinfo": "text", "cliponaxis": False},
            "marker": {
                **{"symbol": symbol, "color": colour, "opacity": 1, "line": {"color": style.INK, "width": 1}},
                "size": style.numbers(np.maximum(sizes[chosen], 16 if inside else 0), 3),
            },
        }
        for role, (chosen, symbol, colour) in roles.items()
        if chosen.any()
    ]


def _frame(points: np.ndarray, is_map: bool) -> dict[str, Any]:
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"size": 11}}
    if not is_map:
        hidden = {"xaxis": {"visible": False}, "yaxis": {"visible": False, "scaleanchor": "x"}}
        margin = {"l": 16, "r": 16, "t": 56, "b": 28}
        return style.layout(500, margin=margin, legend=legend, showlegend=True, **hidden)
    stretch = 1 / max(0.3, math.cos(math.radians(points[:, 1].mean())))  # a degree east is the shorter
    yaxis = style.axis("Latitude (° north)", scaleanchor="x", scaleratio=round(stretch, 3))
    return style.layout(
        680, xaxis=style.axis("Longitude (° east)"), yaxis=yaxis, legend=legend, showlegend=True
    )


def _node_load(nodes: pd.DataFrame, load: str) -> Figure:
    """A bar for each node, or for many a curve over their ranks, on which the few busiest stay visible."""
    column, colour = f"{load}_bytes", _LOADS[load][2]
    unit, size = style.byte_unit(nodes[column].max())
    caption = "A message counts at each node that sent, forwarded or received it."
    if len(nodes) <= MAX_BARS:
        numbered = nodes["name"].str.isdigit().all()
        shown = (
            nodes.sort_values("node")
            if numbered
            else nodes.sort_values(column, ascending=False, kind="stable")
        )
        names = shown["name"].map(_label).tolist()
        colours = [style.GREEN if hub else colour for hub in shown["hub"]]
        trace = {"type": "bar", "x": list(range(len(shown))), "marker": {"color": colours}}
        ticks = {
            "tickvals": trace["x"],
            "ticktext": names,
            "tickfont": {"size": 12 if len(shown) <= 16 else 9},
        }
        xaxis = style.axis("Node", showgrid=False, **ticks)
        caption += " Hubs are green." if shown["hub"].any() else ""
    else:
        ranks = np.arange(1, len(nodes) + 1)
        if len(nodes) > MAX_RANKS:
            ranks = np.unique(np.geomspace(1, len(nodes), MAX_RANKS).round().astype(int))
            caption += f" {len(ranks)} of the {len(nodes):,} ranks are drawn."
        shown = nodes.sort_values([column, "node"], ascending=[False, True]).iloc[ranks - 1]
        trace = {"x": ranks.tolist(), "mode": "lines+markers", "marker": {"color": colour, "size": 4}}
        xaxis = style.axis("Node’s rank by load (log scale)", type="log", dtick=1)
    trace |= {
        "y": style.numbers(shown[column] / size),
        "hovertext": [
            f"{_label(name)}: {readable_bytes(count)}"
            for name, count in zip(shown["name"], shown[column], strict=True)
        ],
        "hoverinfo": "text",
    }
    yaxis = style.axis(
        f"{load.capitalize()} load ({unit})", rangemode="nonnegative", autorangeoptions={"include": 0}
    )
    layout = style.layout(340, xaxis=xaxis, yaxis=yaxis, margin={"l": 64, "r": 16, "t": 24, "b": 72})
    return Figure(f"node-{load}", f"{load.capitalize()} bytes per node", caption, [trace], layout, half=True)


def _label(name: str) -> str:
    return style.text(name if len(name) <= 24 else f"{name[:23]}…")

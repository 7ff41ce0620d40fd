"""The network drawn with its load, and with its faults."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import readable_bytes
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Menu, Variant
from l2d2c_sim.report.run import positions
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.time_axis import NamedFault
from l2d2c_sim.results.store.run import RunData

MAX_NODES = 120
MAX_MAP_NODES = 800
MAX_LINKS = 1200
MAX_FAULTS = 30

LOADS = {"mask": style.BLUES, "control": style.ORANGES}
_CLASSES = 4
_RINGS = ("circle", "diamond", "square", "star", "pentagon")
_FAINT_LINK = {"color": "#CFCFCF", "width": 0.7}


def load_name(facts: RunFacts, load: str) -> str:
    return facts.summary["payload_name"] if load == "mask" else "control messages"


def node_label(name: str) -> str:
    return style.text(name if len(name) <= 24 else f"{name[:23]}…")


class Drawing:
    """A drawing places the nodes and links that fit. Those that a fault struck come first."""

    def __init__(self, facts: RunFacts, faults: Sequence[NamedFault]) -> None:
        self._facts = facts
        self._faults = [
            fault
            for fault in faults
            if fault.figures["fired"] and (fault.agents or fault.links or fault.sides)
        ]
        busiest = facts.nodes.sort_values(["bytes", "node"], ascending=[False, True])
        self._is_map = busiest["latitude"].notna().head(MAX_MAP_NODES).mean() >= 0.5
        most = MAX_MAP_NODES if self._is_map else MAX_NODES
        struck = list(dict.fromkeys(node for fault in self._faults for node in self._struck(fault)))
        ids = sorted(list(dict.fromkeys([*struck[: most // 2], *busiest["node"].head(most).tolist()]))[:most])
        self._nodes = facts.nodes.iloc[ids].reset_index(drop=True)
        self._place = {node: place for place, node in enumerate(ids)}
        self._links = _links_among(facts.run, ids)
        pairs, self._remark = list(self._links.index), ""
        if self._is_map:
            self._points = positions.on_map(self._nodes, pairs)
            if guessed := int(self._nodes["latitude"].isna().sum()):
                self._remark += f" Nodes without coordinates ({guessed:,}) stand among their neighbours."
        elif facts.summary["topology"]["kind"] in ("mesh", "ring"):
            self._points = positions.on_circle(len(ids))
        else:
            self._points = positions.by_hops(len(ids), pairs)
        if len(ids) < len(busiest):
            which = "The busiest" if not struck else "Those that faults struck, and the busiest:"
            self._remark += f" {which} {len(ids):,} of {len(busiest):,} nodes are drawn, with their links."
        if len(pairs) > MAX_LINKS:
            self._remark += f" Of these {len(pairs):,} links, the busiest {MAX_LINKS:,} are drawn."

    def with_loads(self, links_move: bool) -> list[Block]:
        if len(self._nodes) < 2 or (self._links.empty and self._facts.summary["backend"] == "live"):
            return []  # real packets take routes that no agent sees
        caption = "A link’s shade gives its bytes, both directions summed. Busier nodes are larger."
        caption += " The links were not all up at once." * links_move
        return [
            Figure(
                f"topology-{load}",
                f"Topology with bytes of {load_name(self._facts, load)}",
                caption + self._remark,
                [*_link_traces(self._links[f"{load}_bytes"], self._points, shades), *self._node_traces(load)],
                _frame(self._points, self._is_map),
                half=not self._is_map,
            )
            for load, shades in LOADS.items()
        ]

    def with_faults(self) -> list[Block]:
        if len(self._nodes) < 2 or not self._faults:
            return []
        faults, links = self._faults[:MAX_FAULTS], self._links.sum(axis=1).nlargest(MAX_LINKS).index
        data = [_lines(links, self._points, _FAINT_LINK) | {"showlegend": False}]
        variants = [
            Variant(
                {"fault": fault.index},
                [*self._marks(fault, links), *self._node_traces()],
                title=f"Fault {fault.index}: {fault.name}{fault.duration}",
            )
            for fault in faults
        ]
        options = {fault.index: f"fault {fault.index}: {fault.name}" for fault in faults}
        caption = (
            "A ring marks a node with an agent that the fault struck, and dashes mark a link." + self._remark
        )
        if len(faults) < len(self._faults):
            caption += f" The menu has the first {len(faults)} of {len(self._faults):,} such faults."
        layout = _frame(self._points, self._is_map) | ({} if self._is_map else {"height": 420, "width": 640})
        menus = [Menu("fault", options, faults[0].index)]
        figure = Figure("topology-faults", "Faults", caption, data, layout, menus=menus, variants=variants)
        return [figure if len(faults) > 1 else figure.chosen()]

    def _struck(self, fault: NamedFault) -> list[int]:
        homes = [self._facts.homes[agent] for agent in fault.agents if agent in self._facts.homes]
        return [*homes, *(node for link in fault.links for node in link)]

    def _marks(self, fault: NamedFault, links: Iterable[tuple[int, int]]) -> Iterator[dict[str, Any]]:
        """Draw dashes for the links that it cut, and rings for the nodes. A file's routers are on no side."""
        place, homes = self._place, self._facts.homes
        rings: dict[str, tuple[str, set[int]]] = {}
        cut = [(place[one], place[other]) for one, other in fault.links if one in place and other in place]
        if fault.agents:
            rings[style.text(fault.name)] = style.VERMILION, {homes.get(agent, -1) for agent in fault.agents}
        if fault.sides:
            rest = max(fault.sides.values()) + 1
            side_of = {node: fault.sides.get(agent, rest) for agent, node in homes.items() if node in place}
            for side in sorted(set(side_of.values()))[:MAX_FAULTS]:
                nodes = {node for agent, node in homes.items() if fault.sides.get(agent, rest) == side}
                rings[f"side {side + 1}"] = (
                    (style.SKY, style.ORANGE, style.PURPLE, style.GREEN)[side % 4],
                    nodes,
                )
            sides = {place[node]: side for node, side in side_of.items()}
            cut = [link for link in links if {*link} <= sides.keys() and sides[link[0]] != sides[link[1]]]
        if cut:
            dashed = {"color": style.VERMILION, "width": 2.5 if len(cut) <= 8 else 0.8, "dash": "dash"}
            name = "cut" if fault.sides else "link down" if fault.lasts else "link up"
            yield _lines(cut, self._points, dashed) | {"name": name}
        for (name, (colour, nodes)), symbol in zip(rings.items(), cycle(_RINGS)):
            points = self._points[[place[node] for node in sorted(nodes) if node in place]]
            yield {
                **{"name": name, "x": style.numbers(points[:, 0], 5), "y": style.numbers(points[:, 1], 5)},
                **{"mode": "markers", "hoverinfo": "skip", "cliponaxis": False},
                "marker": {"color": style.translucent(colour, 0.65), "symbol": symbol}
                | {"size": 32 if len(place) <= 40 else 18},
            }

    def _node_traces(self, load: str | None = None) -> list[dict[str, Any]]:
        """Nodes are sized by a load, if one is given."""
        nodes, points = self._nodes, self._points
        loads = nodes[f"{load}_bytes" if load else "bytes"].to_numpy()
        largest = 22 if len(nodes) <= 40 else 14
        sizes = largest * np.sqrt(0.15 + (0.85 * loads / max(1, loads.max()) if load else 0 * loads + 0.2))
        hosts, hubs = nodes["agents"].map(len).to_numpy() > 0, nodes["hub"].to_numpy(bool)
        lying = ~nodes["agents"].map(self._facts.adversaries.isdisjoint).to_numpy(bool)
        roles = {
            "forwards only": (~hosts, "circle", "#D4D4D4"),
            "agent": (hosts & ~hubs & ~lying, "circle", "white"),
            "hub": (hubs & ~lying, "square", style.GREEN),
            "adversary": (lying & ~hubs, "circle", style.INK),
            "hub and adversary": (lying & hubs, "square", style.INK),
        }
        names = nodes["name"].map(node_label).to_numpy()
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
                "textfont": {
                    "size": 10,
                    "color": "white" if inside and colour in (style.GREEN, style.INK) else style.INK,
                },
                **{"hoverinfo": "text", "cliponaxis": False},
                "marker": {
                    "symbol": symbol,
                    "color": colour,
                    "opacity": 1,
                    "line": {"color": style.INK, "width": 1},
                    "size": style.numbers(np.maximum(sizes[chosen], 16 if inside else 0), 3),
                },
            }
            for role, (chosen, symbol, colour) in roles.items()
            if chosen.any()
        ]


def _links_among(run: RunData, ids: list[int]) -> pd.DataFrame:
    """Sum both directions of each link. The index is the places of the two ends in `ids`."""
    loads = ["mask_bytes", "control_bytes"]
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
        limits = dict.fromkeys(map(readable_bytes, (members.min(), members.max())))
        line = {"color": shades[rank], "width": thin * (0.2 + 0.9 * rank)}
        name = " to ".join(limits) if rank else "unused"
        traces.append(_lines(members.index, points, line if rank else _FAINT_LINK) | {"name": name})
    return traces


def _lines(links: Iterable[tuple[int, int]], points: np.ndarray, line: dict[str, Any]) -> dict[str, Any]:
    ends = points[np.array(list(links), int).reshape(-1, 2)]
    path = np.concatenate([ends, np.full((len(ends), 1, 2), np.nan)], axis=1).reshape(-1, 2)
    x, y = style.numbers(path[:, 0], 5), style.numbers(path[:, 1], 5)
    return {"x": x, "y": y, "mode": "lines", "hoverinfo": "skip", "line": line}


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

"""The look of every figure, as plain dicts for plotly.js: its Python classes take a second to import."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from l2d2c_sim.core.wording import readable_bytes

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY, FAINT = "#222222", "#6B6B6B", "#E8E8E8"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
BLUES = ("#DEEBF7", "#9ECAE1", "#4292C6", "#08519C", "#08244F")
ORANGES = ("#FEE6CE", "#FDAE6B", "#F16913", "#A63603", "#5C1C02")
FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"

_MAX_LABELS = 32
_DASHES = ("solid", "7px,4px", "2px,3px", "8px,3px,2px,3px", "13px,4px", "4px,6px")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x-thin", "triangle-down", "cross-thin", "star")
_HATCHINGS = ("", "/", ".", "\\", "x", "-", "|", "+")
_LOG_STEPS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))
_TIME_UNITS = (("h", 3600), ("min", 60))
_BYTE_UNITS = (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3))


def text(words: object) -> str:
    """Plotly reads tags in labels, so anything that a user may have named goes through this."""
    return html.escape(str(words), quote=False)


def numbers(values: Iterable[Any], digits: int = 7) -> list[float | None]:
    """Round to significant digits. What is missing or infinite leaves a gap."""
    array = np.array(list(values), dtype=float)
    finite = np.isfinite(array).tolist()
    return [float(f"{x:.{digits}g}") if ok else None for x, ok in zip(array.tolist(), finite, strict=True)]


def significant(value: float) -> str:
    """Give four digits of a figure whose size is not known beforehand."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def line(index: int, width: float = 2) -> dict[str, Any]:
    return {"color": colour(index), "width": width}


def marker(index: int, size: float = 9) -> dict[str, Any]:
    """It is hollow, so that one that lies under it still shows."""
    symbol = f"{_SYMBOLS[index % len(_SYMBOLS)]}-open"
    return {"symbol": symbol, "color": colour(index), "size": size, "line": {"width": 1.5}}


def series(index: int) -> dict[str, Any]:
    """Give one of several curves its own dashes and markers, so that it shows under others and in grey.

    Plotly staggers the markers of curves that have `maxdisplayed`.
    """
    dashed = line(index) | {"dash": _DASHES[index % len(_DASHES)]}
    return {"mode": "lines+markers", "line": dashed, "marker": marker(index) | {"maxdisplayed": 5}}


def coinciding(curves: Sequence[Mapping[str, Any]]) -> str:
    """Say which of these traces lie on each other throughout, to within a line's width."""
    heights = [np.array(curve["y"], float) for curve in curves]
    known = [height for each in heights for height in each[~np.isnan(each)]]
    width = np.ptp(known) / 200 if known else 0
    sets: dict[int, list[str]] = {}
    for at, curve in enumerate(curves):
        alike = (
            first
            for first in sets
            if curves[first]["x"] == curve["x"] and np.allclose(heights[first], heights[at], 0, width, True)
        )
        sets.setdefault(next(alike, at), []).append(f"“{html.unescape(curve['name'])}”")
    return "".join(f" The curves of {' and '.join(names)} coincide." for names in sets.values() if names[1:])


def translucent(hex_colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(hex_colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def colour_bar(title: str = "", **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title}, "thickness": 12} | settings


def task_colours(tasks: int) -> dict[str, Any]:
    return {"colorscale": "Viridis", "colorbar": colour_bar("Task", **whole_ticks(tasks, 6))}


def heatmap(z: Any, shades: tuple[str, ...], high: float, hover: str, **settings: Any) -> dict[str, Any]:
    """The shades run from 0 to `high`."""
    scale = [[index / (len(shades) - 1), shade] for index, shade in enumerate(shades)]
    cells = {"type": "heatmap", "z": z, "zmin": 0, "zmax": high, "colorscale": scale, "hoverongaps": False}
    return cells | {"hovertemplate": f"{hover}<extra></extra>"} | settings


def bars(y: Any, colour: str, hatching: int = 0, **settings: Any) -> dict[str, Any]:
    """Stacked bars each take another `hatching`, which tells them apart without colour."""
    marker: dict[str, Any] = {"color": colour, "line": {"width": 0}}
    if shape := _HATCHINGS[hatching % len(_HATCHINGS)]:
        marker["pattern"] = {
            "shape": shape,
            "size": 5,
            "solidity": 0.2,
            "fgcolor": "white",
            "bgcolor": colour,
        }
    return {"type": "bar", "y": y, "marker": marker} | settings


def time_unit(span_s: float) -> tuple[str, int]:
    """Give the name of a unit that suits this span, and its seconds."""
    return next((unit for unit in _TIME_UNITS if span_s >= 10 * unit[1]), ("s", 1))


def byte_unit(largest: float) -> tuple[str, int]:
    return next((unit for unit in _BYTE_UNITS if largest >= unit[1]), ("B", 1))


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 14}},
        "showline": True,
        "linecolor": INK,
        "ticks": "outside",
        "ticklen": 4,
        "tickcolor": INK,
        "gridcolor": FAINT,
        "zeroline": False,
        "automargin": True,
        "exponentformat": "power",
        "minexponent": 6,
        "separatethousands": True,
    } | settings


def whole_ticks(largest: float, most: int = 10) -> dict[str, Any]:
    """Give the settings for an axis of ids or counts, on which a tick at 0.5 would mean nothing."""
    return {"dtick": 1} if largest <= most else {}


def log_bytes_axis(title: str, smallest: float, largest: float, **settings: Any) -> dict[str, Any]:
    """Give a log axis for these positive sizes, with at most six round ticks that read like "20 MB".

    For a linear axis, divide by `byte_unit` and name the unit in the title.
    """
    low, high = math.log10(smallest) - 0.15, math.log10(largest) + 0.15
    powers = range(math.floor(low), math.ceil(high) + 1)
    ladders = [[step * 10.0**power for power in powers for step in steps] for steps in _LOG_STEPS]
    ladders += [[10.0**power for power in powers if power % gap == 0] for gap in (2, 3, 6)]
    within = ([tick for tick in ladder if low <= math.log10(tick) <= high] for ladder in ladders)
    ticks = next((ticks for ticks in within if len(ticks) <= 6), [])
    labels = [readable_bytes(tick).replace(".00 ", " ") for tick in ticks]
    return axis(title, type="log", range=[low, high], tickvals=ticks, ticktext=labels) | settings


def rows_axis(title: str, names: Sequence[object]) -> dict[str, Any]:
    """Give each name a row, from the top. Of many, only every so many is labelled."""
    places = list(range(0, len(names), -(-len(names) // _MAX_LABELS) or 1))
    labels = [text(name if len(name) <= 14 else f"{name[:13]}…") for name in map(str, names)]
    ticks = {"tickvals": places, "ticktext": [labels[at] for at in places], "tickfont": {"size": 11}}
    return axis(title, range=[len(names) - 0.5, -0.5], showgrid=False, **ticks)


def rows_height(rows: int) -> int:
    return 100 + max(100, min(420, 16 * rows))


def corner_label(label: str, caution: bool) -> dict[str, Any]:
    """It takes the place of plotly's title, which alone can be pinned to the image's corner."""
    return {
        "text": f"<b>{text(label)}</b>" if caution else text(label),
        "font": {"size": 12, "color": VERMILION} if caution else {"size": 10, "color": GREY},
        **{"x": 1, "xref": "container", "xanchor": "right", "y": 0, "yref": "container", "yanchor": "bottom"},
        "pad": {"r": 8, "b": 7},
    }


def titled(layout: Mapping[str, Any], title: str) -> dict[str, Any]:
    """Set a title above the corner's label, for a figure that leaves the page."""
    heading = f"<span style='font-size:13px;color:{INK}'>{text(title)}</span><br>"
    corner = {"text": heading + layout["title"]["text"], "pad": {"b": 22}}
    return merged(layout, {"title": corner, "margin": {"b": layout["margin"]["b"] + 18}})


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Dicts are merged key by key, and anything else is replaced."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both else value
    return result


def layout(height: int = 380, **settings: Any) -> dict[str, Any]:
    """The bottom margin leaves a line free, on which the page names the learner."""
    return {
        "height": height,
        "font": {"family": FONT, "size": 13, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "colorway": list(PALETTE),
        "margin": {"l": 64, "r": 24, "t": 40 if settings.get("showlegend") else 24, "b": 72},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "itemwidth": 44},
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
    } | settings

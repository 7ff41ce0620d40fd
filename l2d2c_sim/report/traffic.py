"""What was sent in all, and who got masks from whom."""

import math
from typing import Any

import numpy as np

from l2d2c_sim.core.wording import counted, readable_bytes, shown_outcomes
from l2d2c_sim.report import style
from l2d2c_sim.report.headline import Summary, absent
from l2d2c_sim.report.page import Figure, Note, Part, Table
from l2d2c_sim.report.reading import in_batches
from l2d2c_sim.report.timeline import kind_colours
from l2d2c_sim.results.store.run import Run

MAX_CELLS = 64  # along each side


def totals(summary: Summary) -> list[Part]:
    used = {kind: total for kind, total in summary["messages"].items() if total["sent"] or total["cancelled"]}
    if not used:
        return []
    outcomes = shown_outcomes(summary, "sent", "delivered", "lost", "cancelled")
    rows = [
        [kind, *(f"{total[outcome]:,}" for outcome in outcomes), readable_bytes(total["bytes"])]
        for kind, total in used.items()
    ]
    caption = (
        f"{summary['payload_name'].capitalize()} took {readable_bytes(summary['bytes_masks'])}, "
        f"and control messages {readable_bytes(summary['bytes_control'])}. A message counts once, "
        "however many links it crosses. A cancelled query was never sent."
    )
    if "IDQ" in used:
        caption += " IDQ is a query, QR a reply to one, MR a request for a mask, and MTR the mask."
    table = Table(
        "Totals",
        ["Kind", *(outcome.replace("_", " ").capitalize() for outcome in outcomes), "Bytes"],
        rows,
        caption,
    )
    return [*_bars(summary), table]


def _bars(summary: Summary) -> list[Figure]:
    colours = kind_colours(summary)
    if not colours:
        return []
    sent, sizes = ([summary["messages"][kind][key] for kind in colours] for key in ("sent", "bytes"))

    def figure(
        name: str, title: str, caption: str, values: list[int], texts: list[str], xaxis: Any
    ) -> Figure:
        bars = {
            **{"type": "bar", "orientation": "h", "x": values, "y": [style.text(kind) for kind in colours]},
            **{"text": texts, "textposition": "outside", "cliponaxis": False, "hoverinfo": "x+y"},
            "marker": {"color": list(colours.values())},
        }
        layout = style.layout(
            120 + 30 * max(3, len(colours)),
            xaxis=xaxis,
            yaxis=style.axis(type="category", autorange="reversed", showgrid=False),
            margin={"l": 64, "r": 72, "t": 24, "b": 72},
        )
        return Figure(name, title, caption, [bars], layout, half=True)

    counts = style.axis("Messages sent", **style.whole_ticks(max(sent), 5))
    decades = range(0, 16, 3)
    volume = style.axis(
        "Bytes sent (log scale)",
        **{"type": "log", "range": [0, math.log10(max(10, *sizes))]},
        tickvals=[10**power for power in decades],
        ticktext=[readable_bytes(10**power) for power in decades],
    )
    carriers = [kind for kind in summary["payload_kinds"] if kind in colours]
    verb, what = "carries" if len(carriers) == 1 else "carry", summary["payload_name"]
    masks = (
        f"{' and '.join(carriers)} {verb} the {what}, and the other kinds are control." if carriers else ""
    )
    return [
        figure("messages-by-kind", "Messages by kind", "", sent, [f"{count:,}" for count in sent], counts),
        figure("bytes-by-kind", "Bytes by kind", masks, sizes, list(map(readable_bytes, sizes)), volume),
    ]


def sharing_figure(run: Run) -> Figure | Note:
    """Adoptions, or under a method that adopts nothing whole, the transfers that arrived."""
    summary = run.summary
    by_transfer = not summary["adoptions"] and summary["messages_recorded"] == "all"
    if by_transfer:
        arrived = ("kind", "in", summary["payload_kinds"]), ("outcome", "==", "delivered")
        noun, batches = "transfer", in_batches(run, "messages", ["receiver", "sender"], *arrived)
    else:
        noun, batches = "adoption", in_batches(run, "events", ["agent", "peer"], ("kind", "==", "adopt"))
    hosts = summary["agents"] + 1  # with a server, if there is one
    block = math.ceil(summary["agents"] / MAX_CELLS)
    grid = np.zeros((math.ceil(hosts / block),) * 2, int)
    has_server = False
    for rows in batches:
        ends = rows[["receiver", "sender"] if by_transfer else ["agent", "peer"]].to_numpy(int)
        has_server = has_server or bool((ends == summary["agents"]).any())
        np.add.at(grid, tuple((ends // block).T), 1)
    if not grid.any():
        return absent(summary["adoptions"], "adoptions", "No agent adopted a peer’s mask.")
    agents = hosts - (not has_server)
    side = math.ceil(agents / block)
    grid = grid[:side, :side]
    first = (block - 1) / 2
    cells = {
        "type": "heatmap",
        "z": grid.tolist(),
        **{"x0": first, "dx": block, "y0": first, "dy": block, "zmin": 0},
        "colorscale": style.colour_scale(("#FFFFFF", *style.BLUES[1:])),
        "colorbar": {
            "title": {"text": "Transfers" if by_transfer else "Masks adopted", "side": "right"},
            "thickness": 12,
            **style.whole_ticks(grid.max()),
        },
        "hovertemplate": f"%{{z}} from {'agent' if block == 1 else 'around'} %{{x}} to %{{y}}<extra></extra>",
        **({"texttemplate": "%{z}", "textfont": {"size": 11}} if side <= 16 else {}),
    }
    caption = f"{counted(int(grid.sum()), noun)}, by the agent that sent the mask and the one that took it."
    if by_transfer:
        caption = f"{counted(int(grid.sum()), noun)} that arrived. No mask was adopted whole."
    if has_server:
        caption += f" Number {summary['agents']} is the server."
    if block > 1:
        caption += f" Each row and column sums {block:,} consecutive agents."
    square = {"showgrid": False, "mirror": True, **style.whole_ticks(agents, 16)}
    layout = style.layout(
        480,
        width=560,
        xaxis=style.axis("Provider (agent id)", **square),
        yaxis=style.axis("Receiver (agent id)", autorange="reversed", **square),
        margin={"l": 64, "r": 24, "t": 24, "b": 72},
    )
    return Figure("sharing", "Who got masks from whom", caption, [cells], layout)

"""What was sent in all."""

from typing import Any

from l2d2c_sim.core.wording import readable_bytes, shown_outcomes
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Block, Figure, Table
from l2d2c_sim.report.run.headline import Summary
from l2d2c_sim.report.run.timeline import kind_colours


def totals(summary: Summary) -> list[Block]:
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
        "however many links it crosses, and only with the bytes that left its sender. A cancelled query "
        "was dropped before it was sent."
    )
    header = ["Kind", *(outcome.replace("_", " ").capitalize() for outcome in outcomes), "Bytes"]
    return [*_bars(summary), Table("Totals", header, rows, caption)]


def _bars(summary: Summary) -> list[Figure]:
    colours = kind_colours(summary)
    if not colours:
        return []
    sent, sizes = ([summary["messages"][kind][key] for kind in colours] for key in ("carried", "bytes"))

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

    counts = style.axis("Messages that crossed a link", **style.whole_ticks(max(1, *sent), 5))
    some = [size for size in sizes if size] or [1]
    volume = style.log_bytes_axis("Bytes sent (log scale)", min(some) / 3, max(some))
    carriers = [kind for kind in summary["payload_kinds"] if kind in colours]
    verb, what = "carries" if len(carriers) == 1 else "carry", summary["payload_name"]
    masks = (
        f"{' and '.join(carriers)} {verb} the {what}, and the other kinds are control." if carriers else ""
    )
    return [
        figure("messages-by-kind", "Messages by kind", "", sent, [f"{count:,}" for count in sent], counts),
        figure("bytes-by-kind", "Bytes by kind", masks, sizes, list(map(readable_bytes, sizes)), volume),
    ]

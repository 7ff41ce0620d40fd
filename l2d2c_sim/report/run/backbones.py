"""How the agents of each backbone fared, where they have several."""

import numpy as np

from l2d2c_sim.core.wording import readable_bytes
from l2d2c_sim.report.page.parts import Block, Table
from l2d2c_sim.report.run.facts import RunFacts, ranges

MAX_BACKBONES_SHOWN = 100


def backbone_tables(facts: RunFacts) -> list[Block]:
    if not (backbones := facts.summary.get("backbones")):
        return []
    count = len(backbones)
    of_agent = np.full(facts.summary["agents"] + 1, count)  # A server belongs to none.
    for number, backbone in enumerate(backbones):
        of_agent[backbone["agents"]] = number
    totals = {name: np.zeros(count + 1) for name in ("iterations", "returns", "adopt", "distil")}
    for rows in facts.batches("training", ["agent", "mean_return"]):
        np.add.at(totals["iterations"], of_agent[rows["agent"]], 1)
        np.add.at(totals["returns"], of_agent[rows["agent"]], rows["mean_return"].to_numpy())
    for kind in "adopt", "distil":
        for rows in facts.batches("events", ["agent"], ("kind", "==", kind)):
            np.add.at(totals[kind], of_agent[rows["agent"].to_numpy(int)], 1)
    lines = [
        [
            backbone["description"],
            ranges(backbone["agents"]),
            readable_bytes(backbone["mask_bytes"]),
            f"{returns / iterations:.3f}" if iterations else "",
            f"{adopted:,.0f}",
            f"{distilled:,.0f}",
        ]
        for backbone, iterations, returns, adopted, distilled in zip(
            backbones[:MAX_BACKBONES_SHOWN], *totals.values(), strict=False
        )
    ]
    caption = "Adoptions include the distilled masks that were kept."
    if count > len(lines):
        caption += f" The first {len(lines)} of {count:,} backbones are shown."
    header = ["Backbone", "Agents", "Mask", "Mean training return", "Adoptions", "Distillations"]
    return [Table("By backbone", header, lines, caption, text_columns=2, source="events.parquet")]

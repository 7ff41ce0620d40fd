"""Links that come and go."""

from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import counted, readable_seconds
from l2d2c_sim.network.faults.schedule import CONTACT
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import Figure, Part, Variant
from l2d2c_sim.report.run import spans
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.reading import in_batches, spread
from l2d2c_sim.report.run.sharing import Exchanges
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_CONTACTS = 1500  # of one node
ROOM = 15_000  # contacts, over the whole menu

_BETWEEN = " – "  # the two ends of a link, in an event


def read_contacts(facts: RunFacts) -> pd.DataFrame:
    """When the link between `one` and `other` was up, from `began` to `ended`. Empty if links stay."""
    codes: dict[str, int] = {}
    batches, moves = [], False
    switches = ("kind", "in", ["link_up", "link_down"])
    for rows in in_batches(facts.run, "events", ["time_s", "kind", "fault", "detail"], switches):
        moves = moves or bool((rows["fault"] == CONTACT).any())
        places, details = pd.factorize(rows["detail"])
        links = np.array([codes.setdefault(detail, len(codes)) for detail in details])[places]
        batches.append(
            pd.DataFrame({"link": links, "began": rows["time_s"], "up": rows["kind"] == "link_up"})
        )
    if not moves:
        return pd.DataFrame(columns=["one", "other", "began", "ended"])
    events = pd.concat(batches, ignore_index=True)
    events["ended"] = events.groupby("link")["began"].shift(-1).fillna(facts.end)
    contacts = events[events["up"] & (events["ended"] > events["began"])]
    ends = np.array([_ends(facts, detail) for detail in codes])[contacts["link"].to_numpy()]
    return contacts[["began", "ended"]].assign(one=ends[:, 0], other=ends[:, 1])


def _ends(facts: RunFacts, link: str) -> list[int]:
    """A node's own name may have the dash in it."""
    words = link.split(_BETWEEN)
    for cut in range(1, len(words)):
        one, other = (facts.node_named(_BETWEEN.join(part)) for part in (words[:cut], words[cut:]))
        if one is not None and other is not None:
            return [one, other]
    return [-1, -1]


def contact_finding(facts: RunFacts, contacts: pd.DataFrame) -> list[str]:
    if contacts.empty:
        return []
    lengths, links = contacts["ended"] - contacts["began"], facts.summary["topology"]["links"]
    return [
        f"Links came and went: {counted(len(contacts), 'contact')}, with a mean length of "
        f"{readable_seconds(lengths.mean())}. On average {lengths.sum() / facts.end:,.1f} of "
        f"{counted(links, 'link')} {'was' if links == 1 else 'were'} up."
    ]


def contact_figures(facts: RunFacts, contacts: pd.DataFrame, got: Exchanges, time: TimeAxis) -> list[Part]:
    if contacts.empty:
        return []
    count = spans.count_figure("links-up", "Links up", contacts, time, style.SKY)
    both = pd.concat([contacts, contacts.rename(columns={"one": "other", "other": "one"})]).query("one >= 0")
    if both.empty:
        return [count]
    nodes = both["one"].unique().tolist()
    homes = [
        facts.homes[agent] for agent in (facts.wanted.get("agent"), *facts.watched) if agent in facts.homes
    ]
    menu = facts.menu("node", nodes, ROOM / min(MAX_CONTACTS, len(both) / len(nodes)), homes)
    taken = got.rows[~got.rows["refused"]]
    taken = taken.assign(one=taken["receiver"].map(facts.homes), other=taken["provider"].map(facts.homes))
    marks = dict(list(taken[taken["one"].isin(menu.ids)].groupby("one")))
    caption = "A bar is a time in which the link to that peer was up. Peers that were never met have no row."
    names, variants = facts.nodes["name"].tolist(), []
    for node, own in both[both["one"].isin(menu.ids)].sort_values("began", kind="stable").groupby("one"):
        drawn = own.head(MAX_CONTACTS)
        row_of = {peer: row for row, peer in enumerate(sorted(drawn["other"].unique().tolist()))}
        bars = spans.bars(drawn, drawn["other"].map(row_of).tolist(), time, style.SKY) | {"name": "contact"}
        arrived, remark = _arrivals(marks.get(node, taken.head(0)), row_of, time)
        if len(drawn) < len(own):
            remark += f" The first {len(drawn):,} of {len(own):,} contacts are drawn."
        variants.append(
            Variant(
                {"node": int(node)},
                [bars, arrived | {"name": f"{got.noun} from that peer"}],
                {"yaxis": spans.rows_axis("Peer", [names[peer] for peer in row_of])},
                f"Contacts of {facts.node_name(int(node))}",
                caption + remark + menu.remark + time.caption,
            )
        )
    height = 24 + spans.rows_height(int(both.groupby("one")["other"].nunique().max()))
    layout = time.layout(height, showlegend=True)
    return [
        count,
        Figure("contacts", "Contacts", caption, [], layout, choices=[menu.choice], variants=variants),
    ]


def _arrivals(taken: pd.DataFrame, row_of: dict[int, int], time: TimeAxis) -> tuple[dict[str, Any], str]:
    met = taken[taken["other"].isin(list(row_of))]
    drawn = met.iloc[spread(len(met), MAX_CONTACTS)]
    trace = {
        **{"x": time.at(drawn["time_s"]), "y": drawn["other"].map(row_of).tolist(), "mode": "markers"},
        "marker": {"symbol": "triangle-up", "size": 9, "color": style.VERMILION},
        "hovertemplate": f"{time.hover}<extra></extra>",
    }
    return trace, f" {len(drawn):,} of its {len(taken):,} marks are drawn." * (len(drawn) < len(taken))

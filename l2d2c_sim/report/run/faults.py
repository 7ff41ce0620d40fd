"""A run's faults and moving links: what each was, who was cut off when, and how long recovery took."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import counted, readable_seconds
from l2d2c_sim.network.faults.schedule import CONTACT
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import MISSING, Block, Figure, Table, Variant
from l2d2c_sim.report.run.facts import RunFacts, sample
from l2d2c_sim.report.run.sharing import Exchanges
from l2d2c_sim.report.run.time_axis import NamedFault, TimeAxis

MAX_AGENTS = 64
MAX_OUTAGES = 3000
MAX_BINS = 240
MAX_CONTACTS = 1500  # of one node
ROOM = 15_000  # contacts, over the whole menu

_ANY = "any peer"
_BETWEEN = " – "  # the two ends of a link, in an event
# A dropped message and the end of another fault have no recovery of their own.
_UNMEASURED = ("drop", "restart", "heal", "link_up")


def fault_tables(facts: RunFacts, faults: list[NamedFault]) -> list[Block]:
    parts: list[Block] = []
    of_masks = facts.payload == "mask"
    if faults:
        header = ["Fault", "What happened", "At", "Lasted", "Recovery", "Sharing resumed"]
        caption = (
            "Recovery is the time from the fault until the masks of online agents are, in sum, as good as "
            "just before it; learning goes on meanwhile, so it can come before the fault’s end. Sharing "
            "resumed is the time from the fault’s end (or, if it has none, its start) to the next adoption: "
            "across the cut of a partition, or by or from an agent that the fault names and that is up, or "
            "else by anyone."
        )
        if not of_masks:
            caption = "Recovery is measured on masks, so there is none for agents that train one network."
        kept = slice(None if of_masks else 4)
        rows = [[str(fault.index), fault.story, *_times(fault, facts)][kept] for fault in faults]
        parts.append(Table("Recovery times" if of_masks else "Faults", header[kept], rows, caption, 2))
    if of_masks and (churn := facts.summary["churn"]):
        median = churn["median_recovery_s"]
        never = "not reached" if churn["crashes"] else MISSING
        row = [f"{churn['crashes']:,}", f"{churn['recovered']:,}", _span(median, never)]
        caption = "A crash is recovered from once the masks of online agents are, in sum, as good as before."
        parts.append(Table("Churn", ["Crashes", "Recovered from", "Median recovery"], [row], caption, 3))
    return parts


def _times(fault: NamedFault, facts: RunFacts) -> list[str]:
    figures = fault.figures
    if not figures["fired"]:
        return ["never fired", MISSING, MISSING, MISSING]
    never = MISSING if figures["kind"] in _UNMEASURED else "not reached"
    return [
        readable_seconds(fault.began),
        fault.duration.removeprefix(" for").strip() or MISSING,
        _span(figures["recovery_s"], never),
        _span(figures["sharing_resumed_s"], never if facts.summary["adoptions"] else MISSING),
    ]


def _span(seconds: float | None, if_none: str) -> str:
    return if_none if seconds is None else readable_seconds(seconds)


def outage_figures(facts: RunFacts, time: TimeAxis) -> list[Block]:
    """They are left out where the labels on every time axis have said it all."""
    outages = facts.outages
    if len(outages.drop_duplicates(["fault", "began"])) < 2 and (outages["fault"] >= 0).all():
        return []
    every = outages["agent"].unique().tolist()
    agents = facts.some("agent", every, MAX_AGENTS)
    drawn, remark = sample(outages[outages["agent"].isin(agents)], MAX_OUTAGES, "outages")
    rows, names = drawn["agent"].map(agents.index), drawn["agent"].map(facts.agent_name)
    bars = _span_bars(drawn, rows, names, time, style.VERMILION)
    caption = "A bar is a time in which the agent was down. Agents that never were have no row."
    if len(agents) < len(every):
        caption += f" {len(agents)} of the {len(every):,} agents that were ever down are drawn."
    layout = time.layout(style.rows_height(len(agents)), yaxis=style.rows_axis("Agent", agents))
    return [
        Figure("outages", "Who was down when", caption + remark + time.caption, [bars], layout),
        _count_figure("agents-down", "Agents down", outages, time, style.VERMILION),
    ]


def read_contacts(facts: RunFacts) -> pd.DataFrame:
    """In each row, the link between `one` and `other` was up from `began` to `ended`.

    Links that stay up have none.
    """
    codes: dict[str, int] = {}
    batches, moves = [], False
    switches = ("kind", "in", ["link_up", "link_down"])
    for rows in facts.batches("events", ["time_s", "kind", "fault", "detail"], switches):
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


def contact_figures(facts: RunFacts, contacts: pd.DataFrame, got: Exchanges, time: TimeAxis) -> list[Block]:
    if contacts.empty:
        return []
    count = _count_figure("links-up", "Links up", contacts, time, style.SKY)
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
    marks = dict(list(taken[taken["one"].isin(menu.values)].groupby("one")))
    caption = (
        "A bar is a time in which the link to that peer was up. Peers that were never met have no row, nor "
        "do links that never went down."
    )
    caption += " An adoption waits for an iteration’s end, so it can follow the contact." * (
        not got.are_transfers
    )
    if facts.settings.get("network", {}).get("forwarding", True):
        caption += f" Other nodes forward {facts.payload}s, so one can also come from a peer out of contact."
    names, variants = facts.nodes["name"].tolist(), []
    for node, own in both[both["one"].isin(menu.values)].sort_values("began", kind="stable").groupby("one"):
        drawn = own.head(MAX_CONTACTS)
        row_of = {peer: row for row, peer in enumerate(sorted(drawn["other"].unique().tolist()), 1)}
        rows, peers = drawn["other"].map(row_of), drawn["other"].map(facts.node_name)
        bars = _span_bars(drawn, rows, peers, time, style.SKY) | {"name": "contact"}
        joined = _joined(drawn)
        in_touch = _span_bars(joined, [0] * len(joined), [_ANY] * len(joined), time, "#B8B8B8")
        arrived, remark = _arrivals(facts, marks.get(node, taken.head(0)), row_of, time)
        if len(drawn) < len(own):
            remark += f" The first {len(drawn):,} of {len(own):,} contacts are drawn."
        data = [bars, in_touch | {"showlegend": False}, arrived | {"name": f"{got.noun} from that peer"}]
        axes = {"yaxis": style.rows_axis("Peer", [_ANY, *(names[peer] for peer in row_of)])}
        title, words = f"Contacts of {facts.node_name(int(node))}", caption + remark + menu.remark
        variants.append(Variant({"node": int(node)}, data, axes, title, words + time.caption))
    height = 24 + style.rows_height(1 + int(both.groupby("one")["other"].nunique().max()))
    layout = time.layout(height, showlegend=True, barmode="overlay")
    return [
        count,
        Figure("contacts", "Contacts", caption, [], layout, menus=[menu], variants=variants),
    ]


def _joined(spans: pd.DataFrame) -> pd.DataFrame:
    """Join those that overlap or touch. They come in order of their beginnings."""
    began, ended = spans["began"].to_numpy(), np.maximum.accumulate(spans["ended"].to_numpy())
    gaps = began[1:] > ended[:-1]
    return pd.DataFrame({"began": began[np.append(True, gaps)], "ended": ended[np.append(gaps, True)]})


def _arrivals(
    facts: RunFacts, taken: pd.DataFrame, row_of: dict[int, int], time: TimeAxis
) -> tuple[dict[str, Any], str]:
    """Each is marked in the row of any peer, and in its provider's if there is one."""
    sampled, remark = sample(taken, MAX_CONTACTS, "marks")
    met = sampled[sampled["other"].isin(list(row_of))]
    drawn = pd.concat([met.assign(row=met["other"].map(row_of)), sampled.assign(row=0)])
    trace = {
        **{"x": time.at(drawn["time_s"]), "y": drawn["row"].tolist(), "mode": "markers"},
        "marker": {"symbol": "triangle-up", "size": 9, "color": style.VERMILION},
        "customdata": drawn["provider"].map(facts.agent_name).tolist(),
        "hovertemplate": f"{time.hover}: from %{{customdata}}<extra></extra>",
    }
    if unmet := len(sampled) - len(met):
        remark += (
            f" {counted(unmet, 'mark is', 'marks are')} from peers without a row, and only in the first."
        )
    return trace, remark


def _span_bars(
    spans: pd.DataFrame, rows: Iterable[int], names: Iterable[str], time: TimeAxis, colour: str
) -> dict[str, Any]:
    """Draw a bar for each span, from `began` to `ended`, in its row."""
    began, ended = spans["began"].to_numpy(), np.minimum(spans["ended"].to_numpy(), time.end)
    return {
        **{"type": "bar", "orientation": "h", "width": 0.7, "y": list(rows)},
        **{"base": time.at(began), "x": time.at(ended - began), "hoverinfo": "text"},
        "hovertext": [
            f"{style.text(name)}: {time.words(start)} to {time.words(end)}, {readable_seconds(end - start)}"
            for name, start, end in zip(names, began.tolist(), ended.tolist(), strict=True)
        ],
        "marker": {"color": colour, "line": {"color": colour, "width": 0.5}},
    }


def _count_figure(name: str, title: str, spans: pd.DataFrame, time: TimeAxis, colour: str) -> Figure:
    """Draw how many spans were open, as the mean over each bin."""
    edges = time.edges(MAX_BINS)
    limits = np.minimum(edges, time.end)

    def elapsed(column: str) -> np.ndarray:
        """At each limit, sum the times since all those in this column."""
        times = np.sort(np.minimum(spans[column].to_numpy(float), time.end))
        passed = np.searchsorted(times, limits)
        return np.asarray(passed * limits - np.append(0, times.cumsum())[passed])

    means = np.diff(elapsed("began") - elapsed("ended")) / np.maximum(np.diff(limits), 1e-9)
    hover = f"{time.hover}: %{{y}}<extra></extra>"
    trace = style.bars(style.numbers(means.round(6), 4), colour, hovertemplate=hover, **time.columns(edges))
    caption = f"Each bar is the mean over {time.bin_words(MAX_BINS)}.{time.caption}"
    yaxis = style.axis(title, rangemode="tozero", **style.whole_ticks(means.max(), 5))
    return Figure(name, f"{title} over time", caption, [trace], time.layout(240, yaxis=yaxis, bargap=0))

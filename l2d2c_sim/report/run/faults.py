"""A run's faults: what each was, how long it took to get over, and who was down when."""

from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.report.page import style
from l2d2c_sim.report.page.parts import MISSING, Figure, Part, Table
from l2d2c_sim.report.run import spans
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.fault_names import NamedFault
from l2d2c_sim.report.run.reading import spread
from l2d2c_sim.report.run.time_axis import TimeAxis

MAX_AGENTS = 64
MAX_OUTAGES = 3000

# A dropped message and the end of another fault have no recovery of their own.
_UNMEASURED = ("drop", "restart", "heal", "link_up")


def fault_tables(facts: RunFacts, faults: list[NamedFault]) -> list[Part]:
    parts: list[Part] = []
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


def outage_figures(facts: RunFacts, time: TimeAxis) -> list[Part]:
    """None where the labels on every time axis have said it all."""
    outages = facts.outages
    if len(outages.drop_duplicates(["fault", "began"])) < 2 and (outages["fault"] >= 0).all():
        return []
    every = outages["agent"].unique().tolist()
    agents = facts.some("agent", every, MAX_AGENTS)
    own = outages[outages["agent"].isin(agents)]
    drawn = own.iloc[spread(len(own), MAX_OUTAGES)]
    bars = spans.bars(drawn, drawn["agent"].map(agents.index).tolist(), time, style.VERMILION)
    caption = "A bar is a time in which the agent was down. Agents that never were have no row."
    if len(agents) < len(every):
        caption += f" {len(agents)} of the {len(every):,} agents that were ever down are drawn."
    if len(drawn) < len(own):
        caption += f" An even sample of {len(drawn):,} of their {len(own):,} outages is drawn."
    layout = time.layout(spans.rows_height(len(agents)), yaxis=spans.rows_axis("Agent", agents))
    return [
        Figure("outages", "Who was down when", caption + time.caption, [bars], layout),
        spans.count_figure("agents-down", "Agents down", outages, time, style.VERMILION),
    ]

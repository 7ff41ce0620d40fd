"""What happened in a run, in sentences that hold for any method."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from l2d2c_sim.core.wording import counted, readable_seconds, share, watch_name
from l2d2c_sim.report.run.adversaries import adversary_findings
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.learning import outdone
from l2d2c_sim.report.run.partitions import crossing_words
from l2d2c_sim.report.run.sharing import Exchanges
from l2d2c_sim.report.run.time_axis import NamedFault, finishes

MAX_FAULTS = 3
MAX_KINDS = 3
MAX_WATCHES = 3

# Parts of the way from the floor to the best return.
LEARNED, NEXT_TO_NOTHING = 0.9, 0.05

_CAUSES = {
    "refused": "as the receiver was down or out of reach",
    "loss": "to random loss",
    "fault": "as something failed on the way",
    "drop": "to a drop fault",
}


def findings(facts: RunFacts, icr: pd.Series, got: Exchanges, faults: Sequence[NamedFault]) -> list[str]:
    """`icr` is by watch and time."""
    parts = (
        _unfinished(facts),
        _learning(facts, icr),
        _finishes(facts),
        _queries(facts),
        _messages(facts),
        _sharing(facts, got),
        adversary_findings(facts, got),
        _faults(facts, got, faults),
    )
    return [finding for part in parts if (finding := " ".join(part))]


def _number(value: float) -> str:
    return f"{value:,.2f}".removesuffix(".00")


def _unfinished(facts: RunFacts) -> Iterator[str]:
    summary = facts.summary
    if summary["status"] != "complete":
        done = counted(summary["iterations"], "iteration")
        yield f"The run was stopped at {readable_seconds(facts.end)}, after {done}. All below is as of then."
    elif left := summary["unfinished_agents"]:
        yield f"The run ended with {counted(left, 'agent')} short of the end of the curriculum."
    if broken := facts.run.broken:
        yield f"{counted(len(broken), 'expectation was', 'expectations were')} not met."


def _learning(facts: RunFacts, icr: pd.Series) -> Iterator[str]:
    summary = facts.summary
    final, floor, best = summary["final_icr"], facts.floors.sum(), facts.best_icr
    peak = icr["collective"].max() if "collective" in icr else final
    reached, highest = (np.array([final, peak]) - floor) / (best - floor)
    fell = highest >= NEXT_TO_NOTHING and highest - reached > 1 - LEARNED
    if not summary["learns"]:
        yield f"No learning took place: the {summary['learner']} learner is a stand-in that makes up returns."
    elif not summary["iterations"]:
        yield "Nothing was learned: no iteration ended."
    elif fell:
        yield "The agents learned, but had lost some of it by the end."
    elif reached >= LEARNED:
        tasks = "tasks" if facts.is_trained.sum() > 1 else "task"
        yield f"Together, the agents learned the {tasks}{' that they met' * bool(facts.untrained)}."
    elif not np.isnan(reached):
        yield f"The agents learned {'in part' if reached >= NEXT_TO_NOTHING else 'next to nothing'}."
    ended = f"The collective’s ICR ended at {_number(final)}"
    if np.isnan(floor):
        yield f"{ended}. The release that made this run did not measure what random actions earn."
    elif np.isnan(best):
        side = "above" if final > floor else "no better than"
        yield f"{ended}, {side} the {_number(floor)} of random actions. Not every task states a best return."
    else:
        way = f"{share(reached, 1)} of the way from" if reached >= 0 else "below the range from"
        goal = "the best return" + " on what was trained" * bool(facts.untrained)
        yield f"{ended}, {way} random actions ({_number(floor)}) to {goal} ({_number(best)})."
        yield from [f"At its highest it was {_number(peak)}."] * bool(fell)
    if (success := summary["success"]) is not None:
        yield f"Its rate of success was {share(success, 1)}."
    others = [(watch, value) for watch, value in summary["icr"].items() if watch != "collective"]
    for watch, value in others[:MAX_WATCHES]:
        who = "The average agent" if watch == "each" else watch_name(watch).capitalize()
        yield f"{who} ended at {_number(value)}, having met {facts.met_by(watch)}."
    if any(round(value, 2) > round(final, 2) for _, value in others):
        yield outdone(facts)
    if unmet := facts.untrained:
        yield f"Of the {summary['tasks']:,} tasks, {counted(unmet, 'was', 'were')} never trained."


def _finishes(facts: RunFacts) -> Iterator[str]:
    groups, role = finishes(facts), "honest agent" if facts.adversaries else "agent"
    for first, last, agents in groups:
        times = dict.fromkeys(map(readable_seconds, (first, last)))
        when = f"{'between' if len(times) > 1 else 'at'} {' and '.join(times)}"
        if not agents[1:]:
            yield f"{facts.agent_name(agents[0]).capitalize()} finished its curriculum {when}."
        else:
            every = "The " * (len(agents) == facts.honest)
            yield f"{every}{counted(len(agents), role)} finished their curricula {when}."
    if groups and facts.summary["adoptions"] and groups[0].first < 0.9 * facts.end:
        yield "An agent that has finished trains no more, so sharing dwindles from then on."


def _queries(facts: RunFacts) -> Iterator[str]:
    """A protocol of one's own may send queries without counting them."""
    queries = facts.summary["queries"]
    cut = [total for total in facts.summary["messages"].values() if total["cancelled"]]
    if cut:
        dropped = sum(total["cancelled"] for total in cut)
        meant = dropped + sum(total["sent"] for total in cut)
        yield (
            f"{share(dropped, meant).capitalize()} of queries were dropped before they were sent: "
            f"{dropped:,} of {meant:,}, counting one for each peer asked."
        )
        yield from ["The adversaries’ queries are among them."] * bool(facts.adversaries)
        if lost := sum(total["lost"] for total in cut):
            yield f"Of the others, {counted(lost, 'was', 'were')} lost on the way."
        yield from ["A hub’s queries to itself are left out."] * (facts.summary["discovery"] == "hub")
    if asked := queries["asked"]:
        who, answered = "Honest agents" if facts.adversaries else "Agents", asked - queries["unanswered"]
        yield f"{who} made {counted(asked, 'query', 'queries')}, of which {answered:,} got a reply."
    if late := queries["late_replies"]:
        yield f"{counted(late, 'reply', 'replies')} came after the reply window."


def _messages(facts: RunFacts) -> Iterator[str]:
    totals = facts.summary["messages"].values()
    sent = sum(total["sent"] for total in totals)
    lost, cut_off = sum(total["lost"] for total in totals), sum(total["in_flight"] for total in totals)
    if facts.summary["failures"]:
        yield "Some kinds of exchange mostly failed, and the warnings say why."
    if not lost:
        arrived = f"All {sent:,} messages arrived" if sent > 1 else "The one message arrived"
        arrived = f"Of {counted(sent, 'message')} sent, {sent - cut_off:,} arrived" if cut_off else arrived
        yield f"{arrived}." if sent else "No message was sent."
    else:
        causes: Counter[str] = Counter()
        if facts.summary["messages_recorded"] == "all":
            for rows in facts.batches("messages", ["cause"], ("outcome", "==", "lost")):
                causes.update(rows["cause"].value_counts().to_dict())
        why = [
            f"{'all' if count == lost > 1 else f'{count:,}'} {_CAUSES[cause]}"
            for cause, count in causes.most_common()
        ]
        many = f"{counted(lost, 'message was', 'messages were')} lost, {share(lost, sent)} of {sent:,} sent"
        yield f"{many}: {', '.join(why)}." if why else f"{many}."
        worst = sorted(facts.summary["messages"].items(), key=lambda each: -each[1]["lost"])[:MAX_KINDS]
        parts = [f"{share(own['lost'], own['sent'])} of all {kind}" for kind, own in worst if own["lost"]]
        yield from [f"That includes {' and '.join(parts)}."] * (lost > 1)
    if cut_off:
        yield f"{counted(cut_off, 'was', 'were')} still on the way at the end."
    yield from ["The adversaries’ messages are among them."] * bool(facts.adversaries and sent)


def _sharing(facts: RunFacts, got: Exchanges) -> Iterator[str]:
    summary, thing, by = facts.summary, facts.payload, " by honest agents" * bool(facts.adversaries)
    arrived = f"{counted(got.arrived, 'transfer')} of {summary['payload_name']} arrived"
    arrived += ", counting those to adversaries" * bool(facts.adversaries)
    if adoptions := summary["adoptions"]:
        yield f"{counted(adoptions, f'{thing} was', f'{thing}s were')} adopted{by}; {arrived}."
        if got.made:
            yield f"Of those adopted, {got.made:,} had been made by the agent itself, from others."
    elif got.arrived:
        yield f"{arrived}. Nothing was adopted whole."
    else:
        yield f"No {thing} was adopted, and no {summary['payload_name']} arrived."
    if distilled := summary["events"].get("distil"):
        masks = counted(distilled, "mask")
        yield f"Agents distilled {masks} from other backbones, and those that they kept count as adopted."
    if refused := int(got.rows["refused"].sum()):
        yield f"{counted(refused, 'mask was', 'masks were')} rejected{by} after a trial."
    if got.are_transfers and (combined := _combiners(facts)):
        yield f"{counted(combined, 'honest agent' if by else 'agent')} trained a weighted sum of masks."


def _combiners(facts: RunFacts) -> int:
    return int(facts.of_honest(facts.rows("events", ["agent"], ("kind", "==", "compose")))["agent"].nunique())


def _faults(facts: RunFacts, got: Exchanges, faults: Sequence[NamedFault]) -> Iterator[str]:
    fired = sorted((fault for fault in faults if fault.figures["fired"]), key=lambda fault: fault.began)
    for fault in fired[:MAX_FAULTS]:
        what = fault.story if fault.sides else fault.name
        yield f"At {readable_seconds(fault.began)}: {what}{fault.duration}."
        if fault.sides:
            yield crossing_words(facts, got, fault)
    if more := len(fired[MAX_FAULTS:]):
        yield f"{counted(more, 'more fault is', 'more faults are')} listed under Faults."
    if (churn := facts.summary["churn"]) and churn["crashes"]:
        yield f"Churn crashed an agent {counted(churn['crashes'], 'time')}."

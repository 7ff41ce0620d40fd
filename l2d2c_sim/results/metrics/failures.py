"""Whether a run's exchanges failed, and why. This goes by what happened, and knows no method."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from l2d2c_sim.core.time import seconds
from l2d2c_sim.core.wording import counted, readable_seconds
from l2d2c_sim.results.store.message_log import MessageLog

Totals = Mapping[str, Mapping[str, int]]

_WHY = {
    "refused": "found the receiver down or out of reach",
    "loss": "met random loss",
    "fault": "met a failure on the way",
    "drop": "met a drop fault",
    "until": "had not arrived by the run's end",
}

# One message that fails says little, and the very last of a run often does.
_FEWEST = 2


def failed_messages(log: MessageLog, totals: Totals, kinds: Collection[str]) -> Iterator[str]:
    """Name each kind of which most messages never arrived, or took longer than the task that they served."""
    for kind in kinds:
        sent, causes = totals[kind]["sent"], Counter(log.causes[kind])
        reasons = _reasons(causes)
        if slow := log.slow[kind]:
            slot = readable_seconds(seconds(log.slow_after))
            reasons.append(f"{slow:,} took longer than a slot of {slot}, so the links are too slow for them")
        if _is_most(failed := causes.total() + slow, sent):
            yield f"Most {kind} messages failed, {failed:,} of {sent:,}: {', '.join(reasons)}."


def failed_requests(
    log: MessageLog, totals: Totals, requests: Collection[str], answers: Collection[str], expired: int
) -> Iterator[str]:
    """A request fails if it or its answer is lost, or if its sender tires of waiting."""
    sent = sum(totals[kind]["sent"] for kind in requests)
    causes = sum((log.causes[kind] for kind in (*requests, *answers)), Counter[str]())
    failed = min(sent, max(expired, causes.total()))
    is_told = any(_is_most(log.causes[kind].total(), totals[kind]["sent"]) for kind in (*requests, *answers))
    if not _is_most(failed, sent) or (is_told and expired <= causes.total()):
        return
    why = [f"Of the requests and their answers, {', '.join(_reasons(causes))}."] if causes else []
    delivered = sum(totals[kind]["delivered"] for kind in requests)
    if (ignored := delivered - sum(totals[kind]["sent"] for kind in answers)) > 0:
        why.append(f"{counted(ignored, 'request')} arrived, and no mask was sent back.")
    if expired > causes.total() + ignored:
        delays = (
            f"{kind} {readable_seconds(seconds(log.delays[kind]) / count)}"
            for kind in (*requests, *answers)
            if (count := totals[kind]["delivered"])
        )
        why.append("Answers came after the asker had stopped waiting.")
        why.append(f"On average, messages took: {', '.join(delays)}.")
    yield f"Most requests for masks failed, at least {failed:,} of {sent:,}. {' '.join(why)}"


def _is_most(failed: int, sent: int) -> bool:
    return failed >= _FEWEST and 2 * failed > sent


def _reasons(causes: Counter[str]) -> list[str]:
    return [f"{count:,} {_WHY[cause]}" for cause, count in causes.most_common()]

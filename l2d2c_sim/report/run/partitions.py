"""What crossed each partition, and what was shared beside it."""

from collections.abc import Sequence
from typing import NamedTuple

from l2d2c_sim.core.wording import counted
from l2d2c_sim.report.page.parts import MISSING, Table
from l2d2c_sim.report.run.facts import RunFacts
from l2d2c_sim.report.run.sharing import Exchanges, transfers
from l2d2c_sim.report.run.time_axis import MAX_FAULTS, NamedFault, partitions


class Crossings(NamedTuple):
    """Each partition is counted by its own sides and its own time. All but `crossed` count exchanges."""

    crossed: int | None  # It is known only from single messages.
    within: int
    early: int  # These came from the other side before the cut, and were adopted during it.
    after: int


def crossings(facts: RunFacts, got: Exchanges, cuts: Sequence[NamedFault]) -> list[Crossings]:
    moved = transfers(facts) if cuts and facts.summary["messages_recorded"] == "all" else None
    rows, found = got.rows[~got.rows["refused"]], []
    for cut in cuts:
        crossed = None
        if moved is not None:
            crossed = int(
                (cut.holds_at(moved["time_s"]) & cut.divides(moved["receiver"], moved["provider"])).sum()
            )
        during, across = cut.holds_at(rows["time_s"]), cut.divides(rows["receiver"], rows["provider"])
        later = ~during & (rows["time_s"].to_numpy() >= cut.began)
        early = 0 if got.are_transfers else int((during & across).sum())
        found.append(Crossings(crossed, int((during & ~across).sum()), early, int((later & across).sum())))
    return found


def crossing_words(facts: RunFacts, got: Exchanges, cut: NamedFault) -> str:
    ((crossed, within, early, after),) = crossings(facts, got, [cut])
    thing = "transfer" if got.are_transfers else facts.payload

    def shared(count: int) -> str:
        if got.are_transfers:
            return f"{counted(count, thing)} arrived"
        return f"{counted(count, f'{thing} was', f'{thing}s were')} adopted"

    words = f"The cut let no {thing} through"
    if crossed is not None:
        words = f"{counted(crossed, thing) if crossed else f'No {thing}'} crossed the cut while it lasted"
    if got.rows.empty and got.are_transfers:  # Only their number was recorded.
        return f"{words}."
    words += f", and {shared(within)} within the sides."
    if early:
        words += f" Meanwhile {shared(early)} that had come from the other side before."
    return words + f" Afterwards {shared(after)} between the sides." * (cut.figures["ended_s"] is not None)


def crossing_table(facts: RunFacts, got: Exchanges, faults: Sequence[NamedFault]) -> list[Table]:
    cuts = partitions(faults)[:MAX_FAULTS]
    if not cuts or got.rows.empty:
        return []
    rows = [
        [str(cut.index), cut.story + cut.duration, *(MISSING if n is None else f"{n:,}" for n in counts)]
        for cut, counts in zip(cuts, crossings(facts, got, cuts), strict=True)
    ]
    header = [
        "Fault",
        "What happened",
        "Crossed the cut",
        "Within a side",
        "Came before the cut",
        "Between the sides, afterwards",
    ]
    caption = f"The first count is of transfers while the partition lasted, and the others of {got.noun}s."
    return [Table("What crossed each partition", header, rows, caption, text_columns=2)]

"""What a report says of methods other than the paper's."""

import small

from l2d2c_sim.plugins import Mask, Message, Protocol, Send
from l2d2c_sim.report.run_report import run_page


def test_a_servers_masks_and_the_adversaries_are_shown():
    changes = {"protocol": {"kind": "fedavg", "round": 2, "queries_per_slot": None}}
    page = run_page(small.run(changes | {"adversaries": {"agents": [2], "behaviour": "sabotage"}}))
    assert page.figures["sharing"].data[0]["z"] == [[0, 0, 0, 2], [0, 0, 0, 2], [0] * 4, [0] * 4]
    assert dict(page.headline)["Protocol"] == "fedavg"
    assert "1 agent was an adversary: 2 (behaviour: sabotage)." in " ".join(page.findings)


def test_masks_that_are_used_without_being_adopted_are_shown_as_transfers():
    class SHOW(Message, frozen=True, tag=64):
        mask: Mask

    class Shower(Protocol):
        messages = (SHOW,)

        def slot_ended(self, now, task):
            return [Send(SHOW(self.standing.masks[task]), [0])]

    page = run_page(small.run({"protocol.kind": Shower, "until": "40 s"}, agents=2))
    assert page.figures["sharing"].data[0]["z"] == [[0, 3], [0, 0]]
    assert "3 transfers of masks arrived. Nothing was adopted whole." in page.findings
    assert page.figures["exchanges"].chosen().data[1]["y"] == [0, 0, 0]
    (totals,) = (
        part for section in page.sections for part in section.parts if getattr(part, "title", "") == "Totals"
    )
    assert dict(zip(totals.header, totals.rows[0], strict=True))["In flight"] == "1"

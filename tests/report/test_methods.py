"""What a report says of methods other than the paper's."""

import small

import l2d2c_sim as l2
from l2d2c_sim.plugins import L2D2C, Adopt, Mask, Message, Protocol, Send
from l2d2c_sim.report.run.report import run_page


def test_a_servers_masks_and_the_adversaries_are_shown():
    changes = {"protocol": {"kind": "fedavg", "round": 2, "queries_per_slot": None}}
    page = run_page(small.run(changes | {"adversaries": {"agents": [2], "behaviour": "sabotage"}}))
    assert page.figures["sharing"].data[0]["z"] == [[0, 0, 0, 2], [0, 0, 0, 2], [0] * 4, [0] * 4]
    assert dict(page.headline)["Protocol"] == "fedavg"
    assert "1 agent was an adversary: 2 (behaviour: sabotage)." in " ".join(page.findings)
    assert "server made 2 masks in part from theirs, and agents 0, 1 then" in " ".join(page.findings)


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


def test_masks_that_an_agent_made_are_not_said_to_come_from_a_peer():
    class Remaker(L2D2C):
        def received(self, now, task, provider, mask):
            return [Adopt(task, self.make_mask(task, mask.payload, mask.performance, sources=[mask]))]

    page = run_page(small.run({"protocol.kind": Remaker}))
    assert page.figures["sharing"].data[0]["z"] == [[0, 0, 0], [1, 0, 0], [1, 0, 0]]
    assert "Of those adopted, 2 had been made by the agent itself" in " ".join(page.findings)
    marks = page.figures["training"].chosen(agent=1).data[1]
    assert marks["hovertext"] == [
        "adopted for task 0 as its own, made from others<br>claimed 0.9, in place of 0"
    ]


def test_refusals_do_not_hide_the_transfers():
    protocol = {"kind": "gossip_averaging", "verify": {"episodes": 1}, "queries_per_slot": None}
    changes = {"protocol": protocol, "adversaries": {"agents": [2], "behaviour": "inflate"}}
    run = l2.run("quick", changes | {"learner.hidden": [16], "curriculum.slots": 1, "until": "54 s"})
    figures, refused = run_page(run).figures, len(run.log("reject"))
    drawn = {bars["name"]: sum(bars["y"]) for bars in figures["sharing-over-time"].data}
    assert drawn.pop("refused from an adversary") == refused > 0
    assert sum(drawn.values()) == len(
        run.messages.query("kind == 'MODEL' and outcome == 'delivered' and receiver != 2")
    )


def test_agents_with_one_network_get_no_recovery_time():
    changes = {"learner.kind": "ppo", "until": "20 s", "faults": [{"at": "6 s", "crash": [1], "for": "2 s"}]}
    page = run_page(l2.run("quick", changes))
    parts = [part for section in page.sections for part in section.parts]
    assert next(part for part in parts if part.title == "Faults").rows == [
        ["0", "agent 1 down", "6 s", "2 s"]
    ]

"""What a protocol has where links come and go: hooks, the neighbours of the moment, and masks in parts."""

import pytest
import small
from manual import save_examples
from msgspec.structs import replace

import l2d2c_sim as l2
from l2d2c_sim.plugins import Note, Protocol

DRIVERS = [{}, pytest.param({"backend": "live", "speed": 10}, marks=pytest.mark.slow)]
WATCHER = """
from l2d2c_sim.plugins import Note, Protocol

class Watcher(Protocol):
    def contact_began(self, now, peer):
        return [Note("began", peer=peer, detail=self.standing.neighbours)]

    def contact_ended(self, now, peer):
        return [Note("ended", peer=peer, detail=self.standing.neighbours)]
"""
# A mask of 438 kB takes 3.5 s, and no contact is that long.
SHORT = ["0,1,11,12.5", "0,1,21,22.5", "0,1,31,32.5", "0,1,41,42.5"]
PIECES = {"protocol": "pieces:Pieces", "network.bandwidth": "1 Mbit/s", "network.forwarding": False}


@pytest.fixture(autouse=True)
def contacts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_examples("swarm.md", tmp_path)
    (tmp_path / "watcher.py").write_text(WATCHER)

    def contacts(*rows):
        (tmp_path / "contacts.csv").write_text("\n".join(["source,target,start,end", *rows]))
        return {"network.contacts.trace": "contacts.csv"}

    return contacts


def heard(changes, agents=3, **driver):
    run = l2.run(small.settings(agents), {"protocol": "watcher:Watcher"} | changes, **driver)
    rows = run.events.query("kind in ('began', 'ended') and agent == 0")
    return [f"{row.kind} {row.peer} {row.detail}" for row in rows.itertuples()], rows["time_s"].tolist()


@pytest.mark.parametrize("driver", DRIVERS)
def test_an_agent_hears_of_each_contact_and_sees_none_before_it_begins(contacts, driver):
    story, times = heard(contacts("0,1,0,20", "0,2,10,30", "1,2,0,40"), **driver)
    assert story == ["began 1 [1]", "began 2 [1, 2]", "ended 1 [2]", "ended 2 []"]
    assert driver or times == [0, 10, 20, 30]


@pytest.mark.parametrize("fault", [{"crash": [1]}, {"partition": [[1]]}, {"link_down": [[0, 1]]}])
def test_a_fault_ends_a_contact_for_as_long_as_it_lasts(contacts, fault):
    changes = contacts("0,1,2,30") | {"faults": [{"at": "5 s", "for": "3 s"} | fault]}
    assert heard(changes, 2) == (["began 1 [1]", "ended 1 []"] * 2, [2, 5, 8, 30])


def test_an_agent_that_restarts_hears_of_the_neighbours_that_are_there(contacts):
    changes = contacts("0,1,0,6", "0,2,7,99") | {"faults": [{"at": "5 s", "for": "3 s", "crash": [0]}]}
    assert heard(changes) == (["began 1 [1]", "began 2 [2]"], [0, 8])


def test_on_steady_links_a_contact_lasts_while_the_neighbour_is_online():
    story, _ = heard({"network.topology": "ring", "faults": [{"at": "5 s", "leave": [1]}]}, agents=4)
    assert story == ["began 1 [1, 3]", "began 3 [1, 3]", "ended 1 [3]"]


def test_a_place_does_not_foretell_contacts(contacts):
    assert small.plan(contacts("0,1,5,6", "0,2,50,60")).place(0).neighbours is None


def test_the_manuals_protocol_is_short_and_needs_only_the_public_names(tmp_path):
    lines = (tmp_path / "pieces.py").read_text().splitlines()
    assert len(lines) <= 50 and [line.split()[1] for line in lines if "import" in line] == [
        "l2d2c_sim.plugins"
    ]


def test_a_mask_in_parts_gets_through_contacts_that_are_each_too_short_for_it(contacts):
    assert not small.run(contacts(*SHORT) | PIECES | {"protocol": "relay"}, agents=2).summary["adoptions"]
    run = small.run(contacts(*SHORT) | PIECES, agents=2)
    assert run.log("adopt") == ["40.000 adopt agent 1 task 0 from 0 at 0.9"]
    parts = run.summary["messages"]["PART"]
    assert (parts["delivered"], parts["lost"]) == (9, 2)
    assert small.MASK_BYTES < run.summary["bytes_masks"] == parts["bytes"] < small.MASK_BYTES + 100_000


def test_parts_start_again_if_their_sender_restarts_with_another_mask(contacts):
    changes = contacts("0,1,11,12.5", "0,1,35,45") | {"faults": [{"at": "21 s", "for": "1 s", "crash": [0]}]}
    run = small.run(changes | PIECES, agents=2, iterations=5, script={0: {0: [0.5, 0.9]}})
    assert run.log("adopt") == ["40.000 adopt agent 1 task 0 from 0 at 0.9"]


@pytest.mark.slow
def test_a_mask_goes_in_parts_between_live_agents(contacts):
    changes = contacts("0,1,15,30", "0,1,35,200") | PIECES | {"network.bandwidth": "150 kbit/s"}
    run = l2.run(small.settings(2, 9), changes, backend="live", speed=15)
    assert not run.broken and run.summary["adoptions"] == 1
    assert run.summary["messages"]["PART"]["delivered"] == 9 and run.summary["bytes_masks"] > small.MASK_BYTES


@pytest.mark.parametrize(
    "changes, events",
    [
        ({"adversaries": {"behaviour": "sabotage", "agents": [0]}}, ["reject"]),
        ({"adversaries": {"behaviour": "withhold", "agents": [0]}}, []),
        ({}, ["adopt"]),
    ],
)
def test_a_joined_mask_is_verified(contacts, changes, events):
    changes = contacts("0,1,11,99") | PIECES | {"protocol.verify": {}} | changes
    assert small.run(changes, agents=2).events.query("kind in ('adopt', 'reject')")["kind"].tolist() == events


class Joiner(Protocol):
    messages = ()

    def iteration_ended(self, now, task, outcome):
        mask, learner = self.standing.masks[task], self.learner
        parts = self.split_mask(mask, 100)
        joined = self.join_parts([*parts[::-1], parts[3]])
        assert learner.encode(joined.payload, "scores") == learner.encode(mask.payload, "scores")
        assert joined.performance == mask.performance and max(len(part.data) for part in parts) == 100
        for wrong in [], parts[1:], [*parts, replace(parts[0], handle=mask.handle._replace(job=99))]:
            assert self.join_parts(wrong) is None
        for data in b"short", b"\xff" * 100:
            assert self.join_parts([*parts, replace(parts[1], data=data)]) is None
        return [Note("joined")]


def test_parts_join_in_any_order_and_not_if_one_is_missing_foreign_or_damaged():
    changes = {"agents.count": 1, "learner.hidden": [8], "curriculum": {"slots": 1, "steps_per_slot": 1280}}
    assert l2.run("quick", changes | {"protocol": f"{__name__}:Joiner"}, workers=1).summary["events"][
        "joined"
    ]

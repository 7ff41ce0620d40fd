"""Masks that are carried: flooding, and spray and wait."""

import random
from pathlib import Path

import pytest
import small

import l2d2c_sim as l2

SMALL_SWARM = Path(__file__).with_name("small_swarm.yaml")
RELAY = {"protocol": "relay", "network.forwarding": False}
# Agent 0 trains task 0, and has its mask after 10 s. The others train task 1, and learn nothing.
CARRIERS = {"curriculum.order": [1], "curriculum.per_agent.0": [0]}


@pytest.fixture
def contacts(tmp_path):
    def contacts(*rows):
        lines = ["source,target,start,end", *(",".join(map(str, row)) for row in rows)]
        (tmp_path / "contacts.csv").write_text("\n".join(lines))
        return RELAY | {"network.contacts.trace": str(tmp_path / "contacts.csv")}

    return contacts


def random_contacts(seed, agents, count, seconds):
    """Each lasts whole seconds, so overlaps are ample. Many chains take less than an iteration."""
    draws = random.Random(seed)
    starts = [draws.randrange(seconds) + 0.5 for _ in range(count)]
    rows = [(*draws.sample(range(agents), 2), start, start + draws.randint(1, 8)) for start in starts]
    return rows + [(agent, agent + 1, 9000, 9001) for agent in range(agents - 1)]  # The trace names them all.


def chains(rows, since):
    """Give the time at which a time-ordered chain of contacts from agent 0 first reaches each agent."""
    reached = {0: since}
    for _ in rows:
        for one, other, start, end in rows:
            for giver, taker in (one, other), (other, one):
                if (time := max(start, reached.get(giver, end))) < min(end, reached.get(taker, end)):
                    reached[taker] = time
    return reached


def adoptions(run, task=0):
    return run.events.query(f"kind == 'adopt' and task == {task}")[["agent", "peer"]].values.tolist()


def given(run):
    return run.messages.query("kind == 'GIVE' and outcome == 'delivered'")


@pytest.mark.parametrize("seed", range(8))
def test_flooding_reaches_exactly_the_agents_that_a_chain_of_contacts_reaches(contacts, seed):
    rows = random_contacts(seed, agents=20, count=45, seconds=70)
    run = small.run(contacts(*rows) | CARRIERS, agents=20, iterations=9)
    reached = {agent: time for agent, time in chains(rows, 10).items() if agent and time < 90}
    assert len(reached) < 19
    assert sorted(agent for agent, _ in adoptions(run)) == sorted(reached)
    assert dict(given(run)[["receiver", "arrived_s"]].values) == pytest.approx(reached, abs=0.1)


@pytest.mark.parametrize("copies", [1, 2, 5, 8])
@pytest.mark.parametrize("faults", [[], [{"at": "20.2 s", "crash": list(range(20)), "for": "0.1 s"}]])
def test_a_mask_has_as_many_carriers_as_copies_even_through_restarts(contacts, copies, faults):
    changes = contacts(*random_contacts(copies, agents=20, count=400, seconds=90)) | CARRIERS
    changes |= {"curriculum.per_agent.0": [0] + [1] * 9, "protocol.copies": copies, "faults": faults}
    assert 1 + len(adoptions(small.run(changes, agents=20, iterations=10))) == copies


def test_half_the_copies_go_to_each_carrier_and_the_last_only_to_an_agent_that_trains_the_task(contacts):
    meetings = [(0, 1), (0, 2), (0, 3), (2, 3), (1, 4), (4, 3), (4, 5), (5, 3)]
    changes = contacts(*((*pair, 11 + 4 * turn, 13 + 4 * turn) for turn, pair in enumerate(meetings)))
    changes |= {"curriculum.order": [1], "curriculum.per_agent": {0: [0, 1, 1, 1], 5: [0]}}
    run = small.run(changes | {"protocol.copies": 4, "until": "39.9 s"}, agents=6)
    assert given(run)[["sender", "receiver"]].values.tolist() == [[0, 1], [0, 2], [1, 4], [4, 5]]


def test_an_agent_that_begins_a_task_asks_for_the_last_copy_that_a_neighbour_has_listed(contacts):
    changes = contacts((0, 1, 0, 99)) | CARRIERS | {"curriculum.per_agent.1": [1, 1, 0, 0]}
    run = small.run(changes | {"protocol.copies": 1}, agents=2)
    assert run.log("adopt") == ["30.000 adopt agent 1 task 0 from 0 at 0.9"]


@pytest.mark.parametrize("margin, adopted", [(0.1, []), (0.01, [[1, 0]])])
def test_a_mask_is_asked_for_only_if_it_beats_the_agents_own_by_the_margin(contacts, margin, adopted):
    changes = contacts((0, 1, 35, 36)) | {"protocol.margin": margin}
    run = small.run(changes, agents=2, script={0: {0: [0.9]}, 1: {0: [0.85]}})
    assert adoptions(run) == adopted and len(given(run)) == len(adopted)


def test_a_neighbour_that_came_during_a_relapse_hears_of_the_recovery(contacts):
    changes = contacts((0, 1, 0, 99), (0, 2, 25, 99)) | CARRIERS | {"curriculum.steps_per_slot": 5 * 1280}
    script = {0: {0: [0.9, 0.1, 0.8]}}
    run = small.run(
        changes | {"protocol.copies": 1, "curriculum.per_agent.2": [0]}, iterations=1, script=script
    )
    assert given(run)["sent_s"].round().tolist() == [25, 30]


def test_a_mask_that_two_neighbours_list_at_once_is_fetched_once(contacts):
    run = small.run(contacts((0, 1, 5, 99), (0, 2, 15, 16), (1, 2, 15, 16)) | CARRIERS)
    assert given(run)["receiver"].tolist() == [1, 2]


def test_two_full_memories_do_not_trade_masks_without_end(contacts):
    changes = contacts((0, 1, 21, 999)) | {"tasks.count": 4, "agents.memory": 2}
    changes |= {"curriculum.per_agent": {0: [0] + [3] * 19, 1: [1] + [3] * 19}}
    run = small.run(changes, agents=2, iterations=20, script={0: {0: [0.9]}, 1: {1: [0.9]}})
    assert sorted(given(run)["task"]) == [0, 1] and run.summary["events"]["forget"] == 2


def test_an_agent_with_room_for_one_mask_fetches_only_for_the_task_in_training(contacts):
    changes = contacts((0, 1, 0, 999)) | CARRIERS | {"curriculum.per_agent.1": [1, 1, 1, 0]}
    run = small.run(changes | {"agents.memory": 1}, agents=2)
    assert given(run)["sent_s"].round().tolist() == [30]


def test_an_agent_with_room_for_one_mask_keeps_its_own_after_it_has_finished(contacts):
    changes = contacts((0, 1, 0, 999)) | CARRIERS | {"agents.memory": 1, "agents.per_agent.0.start": "5 s"}
    run = small.run(changes, agents=2, script={0: {0: [0.9]}, 1: {1: [0.8]}})
    assert given(run).empty and run.summary["final_icr"] == pytest.approx(1.7)


@pytest.mark.parametrize("copies", [None, 2])
def test_explore_finds_nothing_under_a_memory_limit_and_batteries(cli, copies):
    status, out, _ = cli(f"explore {SMALL_SWARM} --schedules 15 --set protocol.copies={copies or 'null'}")
    assert (status, "Tried 15 schedules" in out) == (0, True)


@pytest.mark.parametrize("kind", ["HAVE", "WANT", "GIVE"])
def test_a_lost_message_is_made_up_for(contacts, kind):
    changes = contacts((0, 1, 11, 99)) | CARRIERS | {"protocol.transfer_timeout": "2 s"}
    run = small.run(changes | {"faults": [{"drop": {"kind": kind, "from": int(kind == "WANT")}}]}, agents=2)
    assert given(run)["arrived_s"].round().tolist() == [20 if kind == "HAVE" else 13]


def test_a_transfer_that_is_cut_is_made_again_from_another_neighbour(contacts):
    changes = contacts((0, 1, 10, 20), (0, 2, 21, 22), (1, 2, 21.5, 40)) | CARRIERS
    run = small.run(changes | {"network.bandwidth": "1 Mbit/s"})
    assert adoptions(run) == [[1, 0], [2, 1]] and run.summary["messages"]["GIVE"]["lost"] == 1


def test_on_steady_links_masks_pass_from_neighbour_to_neighbour_and_to_one_that_restarts():
    faults = [{"at": "21 s", "crash": [2], "for": "1 s", "amnesia": True}]
    run = small.run(RELAY | CARRIERS | {"network.topology": "star", "faults": faults})
    assert given(run)[["receiver", "arrived_s"]].round().values.tolist() == [[1, 10], [2, 10], [2, 22]]


@pytest.mark.parametrize("behaviour", ["inflate", "sabotage", "withhold"])
def test_under_verification_no_carrier_takes_or_spreads_a_bad_mask(contacts, behaviour):
    changes = contacts((1, 2, 11, 99), (2, 3, 11, 99), (0, 2, 35, 99)) | CARRIERS
    changes |= {"adversaries": {"behaviour": behaviour, "agents": [1]}, "curriculum.per_agent.1": [0]}
    changes |= {"protocol.verify": {}, "protocol.transfer_timeout": "2 s"}
    script = {0: {0: [0.9]}, 1: {0: [0.5 * (behaviour == "sabotage")]}}
    run = small.run(changes, agents=4, iterations=7, script=script)
    assert adoptions(run) == [[2, 0], [3, 2]]
    assert len(run.messages.query("kind == 'WANT' and receiver == 1")) <= 2


def test_real_masks_are_carried_in_a_lossy_encoding():
    changes = RELAY | {"protocol.mask_encoding": "bits", "learner.hidden": [8], "curriculum.slots": 1}
    run = l2.run("quick", changes | {"network.radio": {"area": "100 m"}, "curriculum.steps_per_slot": 5120})
    assert not run.broken and run.summary["adoptions"] and given(run)["bytes"].max() < 1000


@pytest.mark.slow
def test_live_agents_carry_a_mask_along_their_paths(tmp_path):
    # Agent 1 is with agent 0 for a minute, and then walks over to agent 2.
    rows = "time,node,x,y", "0,0,0,0", "60,1,0,0", "70,1,1000,0", "0,2,1000,0"
    (tmp_path / "paths.csv").write_text("\n".join(rows))
    changes = (
        RELAY | CARRIERS | {"network.radio.positions": str(tmp_path / "paths.csv"), "protocol.copies": 4}
    )
    run = l2.run(small.settings(3, 13), changes, backend="live", speed=25)
    assert not run.broken and adoptions(run) == [[1, 0], [2, 1]]
    assert run.positions.query("agent == 1")["x_m"].tolist() == [0, 0, 1000, 1000]


@pytest.mark.slow
def test_a_live_carrier_keeps_to_its_memory_and_is_depleted(tmp_path):
    """Agent 2 trains task 2, and has room for one of the two masks that it is offered."""
    changes = RELAY | {"tasks.count": 3, "curriculum.order": "by_agent", "network.radio.range": "2 km"}
    changes |= {"agents.energy": {"iteration": "1 J", "send": "1 J/MB", "receive": "1 J/MB"}}
    changes |= {"agents.per_agent.2": {"memory": 2, "battery": "10.5 J"}}
    settings = small.settings(3, 13, script={0: {0: [0.9]}, 1: {1: [0.9]}})
    run = l2.run(settings, changes, backend="live", speed=25)
    own = run.events.query("agent == 2 and kind in ('adopt', 'forget', 'depleted')")
    assert not run.broken and own["kind"].tolist() == ["adopt", "forget", "adopt", "depleted"]
    iterations = run.training["agent"].value_counts()
    assert iterations[0] == iterations[1] == 13 and iterations[2] < 10  # Two masks cost it 0.9 J.
    spent = run.table("energy").groupby("agent").last()
    assert spent.loc[2, "remaining_j"] == 0
    assert spent["sending_j"].sum() == pytest.approx(run.summary["bytes_total"] / 1e6, abs=0.01)


def test_a_learner_with_one_network_is_refused():
    with pytest.raises(l2.BadInput, match=r"protocol\.kind"):
        l2.run("quick", RELAY | {"learner.kind": "ppo"})

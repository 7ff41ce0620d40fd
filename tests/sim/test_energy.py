"""Joules against cases worked by hand, and against the tables under any faults."""

from itertools import pairwise

import pytest
import small
from hypothesis import given, settings
from hypothesis import strategies as st

import l2d2c_sim as l2
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.plugins import SECOND, Attachment, Measured, Message, Protocol, Send, SetTimer
from l2d2c_sim.scenario import units

PRICES = {"iteration": "20 J", "send": "2 J/MB", "receive": "1 J/MB", "idle": "0.5 W"}
USES = ["computing_j", "sending_j", "receiving_j", "idle_j"]


class BULK(Message, frozen=True, tag=64):
    data: Attachment


class SendsOnce(Protocol):
    """At 1 s agent 1 sends 3 MB to agent 2, and each says what it has left."""

    messages = (BULK,)
    uses_membership = False

    def start(self, now):
        return [] if self.standing.incarnation else [SetTimer(SECOND, self.send)]

    def send(self, now):
        left = Measured("left", min(1e9, self.standing.remaining_energy(now)))
        return [left, Send(BULK(Attachment(3_000_000, None)), [2] * (self.standing.place.agent == 1))]


def on_a_star(changes=None):
    """Three agents train two iterations of 10 s. Agent 0 is in the middle, and a megabyte takes 1 s."""
    network = {"topology": {"kind": "star"}, "transport": "ideal", "bandwidth": "8 Mbit/s"}
    base = small.settings(iterations=2) | {"protocol": {"kind": SendsOnce}, "network": network}
    result = l2.run(base, {"agents.energy": PRICES} | (changes or {}))
    assert not result.broken
    return result


def accounts(result):
    return result.table("energy").groupby("agent")[USES].last().round(3).to_numpy().tolist()


def depletions(result):
    rows = result.events[result.events["kind"] == "depleted"]
    return list(zip(rows["time_s"].round(3), rows["agent"], strict=True))


def test_a_case_worked_by_hand_with_a_forwarder():
    result = on_a_star({"expect": {"energy_j": {"max": "0.2 kJ"}, "energy.idle_j": "30 J"}})
    assert accounts(result) == [[40, 6, 3, 10], [40, 6, 0, 10], [40, 0, 3, 10]]
    assert result.summary["energy_j"] == pytest.approx(168, abs=1e-3)
    assert list(result.summary["energy"].values()) == pytest.approx([120, 12, 6, 30], abs=1e-3)


def test_a_cut_transfer_costs_what_was_sent_and_an_agent_that_is_down_pays_nothing():
    result = on_a_star({"faults": [{"at": "2 s", "crash": [2], "for": "4 s"}]})
    assert accounts(result) == [[40, 2, 1, 13], [40, 2, 0, 13], [40, 0, 1, 11]]


def test_a_message_that_crossed_no_link_costs_nothing():
    result = on_a_star({"network.forwarding": False})
    assert result.messages["cause"].tolist() == ["refused"] and result.summary["bytes_total"] == 0
    assert accounts(result) == [[40, 0, 0, 10]] * 3


def test_an_agent_has_prices_and_a_battery_of_its_own_and_knows_what_is_left():
    own = {"idle": "2 W", "send": 0}  # The other prices stay the common ones.
    result = on_a_star({"agents.per_agent.1": {"start": 0, "battery": "1 Wh", "energy": own}})
    assert accounts(result)[1] == [40, 0, 0, 40]
    assert result.table("measures")["value"].tolist() == [1e9, 3598, 1e9]


def test_a_forwarder_that_cannot_pay_is_depleted_and_the_message_never_arrives():
    result = on_a_star({"agents.per_agent.0.battery": "6 J"})
    assert depletions(result) == [(4, 0)] and result.messages["cause"].tolist() == ["fault"]
    assert sum(accounts(result)[0]) == pytest.approx(6) and accounts(result)[2][2] == 0


@pytest.mark.parametrize(
    ("battery", "iterations", "end"), [("0.3 J", 3, 30), ("0.29 J", 2, 30), ("1 J", 10, 100)]
)
def test_a_battery_pays_for_whole_iterations(battery, iterations, end):
    result = small.run(
        {"agents.energy.iteration": "0.1 J", "agents.battery": battery}, agents=1, iterations=10
    )
    assert (result.summary["iterations"], result.summary["sim_time_s"]) == (iterations, end)
    assert depletions(result) == [(end, 0)] and result.summary["energy_j"] == units.parse_energy(battery)


@pytest.mark.parametrize("more", [{}, {"churn": {"up": "1 d", "down": "1 s"}}])
def test_a_run_ends_when_all_are_depleted_and_no_restart_recharges(more):
    faults = [{"at": "5 s", "crash": [0], "for": "10 s"}, {"at": "30 s", "restart": [1]}]
    faults.append({"at": "1 h", "restart": [0]})
    changes = {"agents.energy.idle": "2 W", "agents.battery": "50 J", "faults": faults}
    result = small.run(changes | more, agents=2, iterations=1000)
    assert depletions(result) == [(25, 1), (35, 0)] and result.summary["events"]["restart"] == 1
    assert result.summary["sim_time_s"] == pytest.approx(35, abs=0.1)
    assert (result.summary["energy_j"], result.summary["final_icr"]) == (100, 0)


@pytest.mark.parametrize(
    ("other", "until", "share"), [("2 J", None, 0.2), ("2 J", "50 s", 0.4), ("1 kJ", None, 0.6)]
)
def test_the_time_after_the_last_depletion_still_scores_the_floor(other, until, share):
    """Otherwise a swarm would score best by dying together."""
    changes = {"agents.energy.iteration": "1 J", "agents.battery": "2 J", "agents.per_agent.1.battery": other}
    script = {agent: {0: [0.9]} for agent in (0, 1)}
    result = small.run(changes | {"until": until}, agents=2, iterations=10, script=script)
    assert result.summary["return_per_agent_time"] == pytest.approx(0.9 * share)


def test_a_trial_costs_its_part_of_an_iteration():
    """Its time is in proportion to its steps too, so the delay of agent 1 gives them away."""
    result = small.run({"agents.energy.iteration": "20 J", "protocol.verify": {}}, agents=2)
    delay = result.training["time_s"].max() - 40
    assert delay > 0 and result.summary["energy_j"] == pytest.approx(160 + 20 * delay / 10)


@pytest.mark.slow
def test_a_distillation_costs_its_steps():
    own = {0: {"start": 0}, 1: {"start": "45 s", "learner": {"backbone_seed": 7, "learning_rate": 1e-9}}}
    scenario = {
        "tasks": {"count": 1, "depth": 1},
        "learner": {"epochs": 3, "minibatches": 16, "clip": 0.4, "learning_rate": 5e-4},
        "agents": {"count": 2, "iteration_time": "10 s", "jitter": 0, "per_agent": own},
        "curriculum": {"slots": 1, "steps_per_slot": 1280 * 6},
    }
    result = l2.run(scenario, {"protocol.distil": {}, "agents.energy.iteration": "20 J"}, workers=1)
    delay = result.training["time_s"].max() - 105
    assert result.summary["events"]["distil"] and delay >= 10
    assert result.summary["energy_j"] == pytest.approx(240 + 20 * delay / 10)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["ppo", "ppo_ewc", "dd_ppo", "impala"])
def test_each_baseline_pays_for_its_iterations_until_it_is_depleted(learner):
    agents = {"count": 2, "energy": {"iteration": "20 J"}, "per_agent": {1: {"battery": "30 J"}}}
    curriculum = {"slots": 1, "steps_per_slot": 3840}
    result = l2.run({"learner": {"kind": learner}, "agents": agents, "curriculum": curriculum})
    assert result.summary["iterations"] == 4 and result.summary["energy_j"] == pytest.approx(90)
    assert not result.broken and len(depletions(result)) == 1


def faults():
    span = {"at": st.integers(0, 50_000).map("{} ms".format), "for": st.integers(1, 20).map("{} s".format)}
    agent = st.lists(st.integers(0, 3), min_size=1, max_size=2, unique=True)
    kinds = [{"crash": agent, "amnesia": st.booleans()}, {"leave": agent}, {"loss": st.just(0.5)}]
    kinds.append({"partition": agent.map(lambda side: [side])})
    return st.lists(st.one_of([st.fixed_dictionaries(span | kind) for kind in kinds]), max_size=4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    faults(),
    st.sampled_from([None, 70, 120]),
    st.sampled_from(["ideal", "tcp"]),
    st.sampled_from([None, "33 s"]),
    st.integers(1, 2),
)
def test_joules_agree_with_the_tables_under_any_faults(faults, battery, transport, until, memory):
    changes = {"agents.energy": PRICES, "agents.battery": battery and f"{battery} J", "faults": faults}
    changes |= {"network.bandwidth": "500 kbit/s", "network.transport": transport, "until": until}
    changes |= {"network.forwarding": False, "tasks.count": 3, "agents.memory": memory}
    changes |= {"curriculum.order": "random", "curriculum.slots": 5}
    result = small.run(changes, agents=4, script={0: {task: [0.9] for task in range(3)}})
    messages, events, end = result.messages, result.events, result.summary["sim_time_s"]
    was_cut = (messages["kind"] == "MTR") & (messages["bytes"] < small.MASK_BYTES)
    taken = messages[(messages["outcome"] == "delivered") | (was_cut & (messages["cause"] != "loss"))]
    spent = result.table("energy").groupby("agent")[USES].last()
    for agent in range(4):
        own = events[events["agent"] == agent]
        own = own[own["kind"].isin(["crash", "leave", "depleted", "restart"])]
        switches = [(0, "restart"), *zip(own["time_s"], own["kind"], strict=True), (end, "end")]
        expected = [
            20 * (result.training["agent"] == agent).sum(),
            2e-6 * messages["bytes"][messages["sender"] == agent].sum(),
            1e-6 * taken["bytes"][taken["receiver"] == agent].sum(),
            0.5 * sum(to - since for (since, kind), (to, _) in pairwise(switches) if kind == "restart"),
        ]
        if "depleted" in own["kind"].tolist():
            assert spent.loc[agent].sum() == pytest.approx(battery) and sum(expected) > battery - 20.001
        else:
            assert spent.loc[agent].tolist() == pytest.approx(expected, abs=1e-7)
            assert battery is None or sum(expected) < battery
    assert result.summary["energy_j"] == pytest.approx(spent.to_numpy().sum())


@pytest.mark.parametrize(
    ("parse", "written", "amount"),
    [
        (units.parse_energy, "5kJ", 5000),
        (units.parse_energy, "2,5 Wh", 9000),
        (units.parse_energy, "3 mJ", 0.003),
        (units.parse_energy, "3 MJ", 3e6),
        (units.parse_power, "20 mW", 0.02),
        (units.parse_power, 0, 0),
        (units.parse_energy_per_data, "50 nJ/bit", 0.4),
        (units.parse_energy_per_data, "2 mJ / kB", 2),
    ],
)
def test_units(parse, written, amount):
    assert parse(written) == amount


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"agents.battery": "5 kJ"}, "agents.battery.*nothing would drain"),
        ({"agents.per_agent.1.battery": "5 kJ", "agents.energy.idle": 0}, "1.battery.*nothing would drain"),
        ({"agents.battery": "0 J"}, "empty battery"),
        ({"agents.battery": 500}, "no unit"),
        ({"agents.battery": "2000 mAh"}, "voltage"),
        ({"agents.battery": "1e99 J"}, "limits"),
        ({"agents.energy.idle": "2 J"}, "no unit of power"),
        ({"agents.energy.send": "2 J"}, "J/MB"),
        ({"agents.energy.iteration": "-2 J"}, "negative"),
        ({"agents.memory": 0}, "agents.memory"),
    ],
)
def test_a_bad_budget_is_refused(changes, words):
    with pytest.raises(BadInput, match=words):
        small.run(changes)

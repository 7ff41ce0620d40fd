"""Agents that move, from the scenario's keys to the contacts that follow."""

from itertools import combinations, islice, takewhile

import numpy as np
import pytest
import small
from scipy.stats import ks_2samp

import l2d2c_sim as l2
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.network.mobility.meetings import meetings
from l2d2c_sim.network.mobility.paths import RandomWaypoint
from l2d2c_sim.plan.warnings import find_warnings
from l2d2c_sim.scenario.radio import Radio

FIELD = {"range": "60 m", "area": ["400 m", "250 m"], "speed": ["2 m/s", "20 m/s"], "pause": "3 s"}


@pytest.fixture
def positions(tmp_path):
    def positions(*rows):
        (tmp_path / "positions.csv").write_text("\n".join(["time,node,x,y", *rows]))
        return {"network.radio.positions": str(tmp_path / "positions.csv")}

    return positions


def contacts_of(run):
    return run.events.query("kind in ('link_up', 'link_down')")[["time_s", "kind", "detail"]]


def sampled(waypoints, times):
    return np.array([np.interp(times, waypoints["time_s"], waypoints[axis]) for axis in ("x_m", "y_m")])


@pytest.mark.parametrize(
    "radio, agents",
    [(FIELD, 12), (FIELD | {"pause": "0 s", "area": ["2 km", "1 m"]}, 12), (FIELD | {"range": "20 m"}, 70)],
)
def test_contacts_agree_with_positions_sampled_every_10_ms(radio, agents):
    changes = {"network.radio": radio, "protocol.queries_per_slot": 0}
    run = small.run(changes, agents=agents, iterations=1200 // agents)
    times = np.arange(0.005, run.summary["sim_time_s"], 0.01)
    places = [sampled(own, times) for _, own in run.positions.groupby("agent")]
    switches = {link: own["time_s"].to_numpy() for link, own in contacts_of(run).groupby("detail")}
    changed = 0
    for one, other in combinations(range(agents), 2):
        in_range = np.square(places[one] - places[other]).sum(axis=0) <= int(radio["range"][:-2]) ** 2
        own = switches.get(f"{one} – {other}", [])
        assert np.array_equal(in_range, np.searchsorted(own, times) % 2)
        assert np.all(np.diff(own) > 1e-6)  # No link flickers where an agent turns.
        changed += len(own)
    assert changed > 500


def test_two_agents_that_cross_are_linked_for_the_time_worked_out_by_hand(positions):
    # They close at 10 m/s from 200 m along lines 60 m apart, so they are in range within 80 m of level.
    run = small.run(positions("0,a,-100,0", "40,a,100,0", "0,b,100,60", "40,b,-100,60"), agents=2)
    assert run.log("link_up", "link_down") == ["12.000 link_up (0 – 1)", "28.000 link_down (0 – 1)"]


def test_an_agent_waits_at_its_first_position_and_stays_at_its_last(positions):
    run = small.run(positions("0,0,0,0", "10,1,0,0", "20,1,200,0", "25,1,200,0", "30,1,100,0"), agents=2)
    assert contacts_of(run)["time_s"].tolist() == [0, 15, 30]
    assert run.positions.query("agent == 1")[["time_s", "x_m"]].values.tolist() == [
        *([0, 0], [10, 0], [20, 200], [25, 200], [30, 100], [40, 100])
    ]


def test_agents_that_walk_side_by_side_at_the_very_range_stay_linked(positions):
    rows = [f"{time},{node},{time * 0.7},{100 * node}" for node in (0, 1) for time in range(0, 60, 3 + node)]
    assert contacts_of(small.run(positions(*rows), agents=2))["time_s"].tolist() == [0]


@pytest.mark.parametrize("pause", ["0 s", "40 s"])
def test_movement_starts_in_its_steady_state(pause):
    radio = Radio(area=["300 m", "100 m"], speed=["1 m/s", "20 m/s"], pause=pause)
    movement, states = RandomWaypoint(radio, 2000, seed=1), {0: [], 300 * SECOND: []}
    for agent in range(2000):
        path = movement.path(agent)
        here, goal = next(path), next(path)
        for time, found in states.items():
            while goal.time <= time:
                here, goal = goal, next(path)
            x = np.interp(time, [here.time, goal.time], [here.x, goal.x])
            speed = np.hypot(goal.x - here.x, goal.y - here.y) / (goal.time - here.time)
            found.append((abs(x - 150), speed, goal.time - time))
    for first, later in zip(*(np.transpose(found) for found in states.values()), strict=True):
        assert ks_2samp(first, later).pvalue > 0.001
    assert ks_2samp(np.transpose(states[0])[0], np.linspace(0, 150, 2000)).pvalue < 0.01


def test_legs_keep_to_the_area_the_speeds_and_the_pause():
    points = np.array(list(islice(RandomWaypoint(Radio(**FIELD), 1, seed=0).path(0), 2, 1000)))
    times, lengths = np.diff(points[:, 0]) / SECOND, np.hypot(*np.diff(points[:, 1:], axis=0).T)
    assert set(times[lengths == 0]) == {3} and (lengths == 0).mean() == pytest.approx(0.5, abs=0.01)
    speeds = (lengths / times)[lengths > 0]
    assert 2 <= speeds.min() < 2.3 and 19.7 < speeds.max() <= 20
    assert points[:, 1:].min() >= 0 and points[:, 1:].max(axis=0) == pytest.approx([400, 250], rel=0.02)


def test_movement_follows_the_seed_and_nothing_else():
    def contacts(changes, **shape):
        return contacts_of(small.run({"network.radio": FIELD} | changes, **shape)).query("time_s < 40")

    plain = contacts({}).values.tolist()
    other = contacts({"protocol": "relay", "network.loss": 0.5}, agents=4, iterations=9)
    assert [row for row in other.values.tolist() if "3" not in row[2]] == plain != []
    assert contacts({"seed": 5}).values.tolist() != plain


@pytest.mark.parametrize("agents", [1, 2])
def test_a_run_ends_though_its_agents_never_meet(agents):
    run = small.run({"network.radio": {"range": "1 mm", "area": "1000 km"}}, agents=agents)
    assert run.summary["sim_time_s"] == 40 and contacts_of(run).empty


def test_a_tight_convoy_on_a_long_way_takes_few_windows(positions):
    rows = [f"{time},{node},{time * 1000},{node}" for node in range(3) for time in (0, 10_000)]
    movement = small.plan(positions(*rows)).movement
    assert len(list(islice(meetings(movement, 1.5), 100))) < 40


def test_agents_with_no_speed_stand_still():
    run = small.run({"network.radio": {"area": "200 m", "speed": 0}}, agents=6)
    assert set(contacts_of(run)["time_s"]) == {0}
    assert len(run.positions.drop_duplicates(["x_m", "y_m"])) == 6


def test_movement_goes_on_for_as_long_as_a_fault_keeps_the_run_going():
    run = small.run({"network.radio": FIELD, "faults": [{"at": "5 s", "crash": [0], "for": "1 h"}]})
    assert contacts_of(run)["time_s"].max() > 3500
    assert set(run.positions.groupby("agent")["time_s"].max()) == {run.summary["sim_time_s"]}


def test_the_end_of_a_fault_links_only_agents_that_are_in_range(positions):
    cut = {"faults": [{"at": "5 s", "link_down": [[0, 1], [0, 2]], "for": "10 s"}]}
    run = small.run(positions("0,0,0,0", "0,1,50,0", "0,2,500,0") | cut)
    assert contacts_of(run).values.tolist() == [
        *([0, "link_up", "0 – 1"], [5, "link_down", "0 – 1"], [15, "link_up", "0 – 1"])
    ]


@pytest.mark.parametrize(
    "changes, adopters",
    [({}, {1, 2}), ({"network.forwarding": False}, {1}), ({"protocol.discovery": "neighbours"}, {1})],
)
def test_a_query_goes_as_far_as_forwarding_and_discovery_let_it(positions, changes, adopters):
    run = small.run(positions("0,0,0,0", "0,1,90,0", "0,2,180,0", "0,3,400,0") | changes, agents=4)
    assert set(run.events.query("kind == 'adopt' and peer == 0")["agent"]) == adopters


def test_without_forwarding_gossip_averaging_draws_only_from_the_agents_in_range(positions):
    changes = {"protocol": {"kind": "gossip_averaging", "round": 1}, "network.forwarding": False}
    models = small.run(positions("0,0,0,0", "0,1,90,0", "0,2,400,0") | changes).messages
    assert set(models["outcome"]) == {"delivered"} and set(models["receiver"]) == {0, 1}


def test_a_server_keeps_its_steady_links():
    changes = {"network.radio": {"range": "1 m"}, "protocol": "fedavg"}
    assert set(small.run(changes).messages["outcome"]) == {"delivered"}
    assert "network.radio does not hinder" in " ".join(find_warnings(small.plan(changes)))


def test_a_folder_keeps_its_file_of_positions_and_repeats(positions, tmp_path):
    changes = positions("0,a,0,0", "0,b,300,0", "30,b,0,0") | {"network.radio.names": {"a": 1, "b": 0}}
    run = small.run(changes, out=tmp_path / "run", agents=2)
    (tmp_path / "positions.csv").unlink()
    assert l2.run(tmp_path / "run" / "scenario.yaml").summary["fingerprint"] == run.summary["fingerprint"]
    assert l2.load(tmp_path / "run").positions.iloc[0].tolist() == [0, 0, 300, 0]


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"network.radio.range": 100}, "radio.range: '100' has no unit"),
        ({"network.radio.range": "0 m"}, "at least 1 mm"),
        ({"network.radio.range": "3 s"}, "no unit of length"),
        ({"network.radio.area": ["1 km"]}, "radio.area: write two values"),
        ({"network.radio.speed": ["2 m/s", "1 m/s"]}, "lower speed first"),
        ({"network.radio.speed": [0, "1 m/s"]}, "Raise the lower speed"),
        ({"network.radio.speed": "3 m"}, "no unit of speed"),
        ({"network.radio": {"speed": 0, "pause": "1 s"}}, "radio.pause"),
        ({"network.radio.time_unit": "ms"}, "this is for `positions`"),
        ({"network.radio": {}, "network.topology": "ring"}, "network.topology"),
        ({"network": {"radio": {}, "contacts": {"up": "1 s", "down": "1 s"}}}, "makes the contacts"),
        ({"network.radio": {}, "agents.count": 20_001}, "at most 20,000"),
        ({"network.radio.range": "5 km", "agents.count": 1100}, "links up at once"),
        ({"network.radio": {"area": "1 cm", "speed": "10 km/s"}}, "waypoints"),
        ({"network.radio": {"speed": "20 km/s"}, "agents.count": 400}, "contacts"),
        (
            {
                "network.radio": {},
                "faults": [{"at": "1 s", "crash": [0], "for": "50 d"}],
                "agents.count": 900,
            },
            "way",
        ),
    ],
)
def test_a_bad_radio_is_refused(changes, words):
    with pytest.raises(l2.BadInput, match=words):
        small.plan(changes)


def test_a_file_must_place_every_agent_and_excludes_the_keys_of_random_waypoint(positions):
    with pytest.raises(l2.BadInput, match="places 2 nodes, and there are 3 agents"):
        small.plan(changes := positions("0,a,0,0", "0,b,0,0"))
    with pytest.raises(l2.BadInput, match="the file says how agents move"):
        small.plan(changes | {"network.radio.pause": "1 s"}, agents=2)


def test_a_file_with_too_great_a_crowd_is_refused_before_the_run(positions):
    with pytest.raises(l2.BadInput, match="in range at once"):
        small.plan(positions(*(f"0,{node},0,0" for node in range(1100))) | {"agents.count": 1100})


def test_the_forecast_of_neighbours_is_near_the_truth():
    plan = small.plan({"network.radio": {"area": ["2 km", "1 km"]}, "agents.count": 400})
    links = len(list(takewhile(lambda switch: switch[0] == 0, meetings(plan.movement, 100))))
    assert plan.mean_neighbours == pytest.approx(2 * links / 400, rel=0.2)

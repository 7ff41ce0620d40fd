"""`l2d2c-sim merge`: the folders of agents that ran on a real network, as one run on one clock."""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.records import Note
from l2d2c_sim.core.time import seconds
from l2d2c_sim.learning.devices import engine_on
from l2d2c_sim.learning.fleet import Fleet
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.live.feasibility import not_emulated
from l2d2c_sim.live.host import own_device
from l2d2c_sim.live.journal import JOURNAL, Began, Ended, Entry, Line, Noted, Read, Wrote, read_journal
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.network.topology.layout import Layout
from l2d2c_sim.plan.plan import Plan, make_plan
from l2d2c_sim.results.store.run import RunData
from l2d2c_sim.results.store.saved_scenario import first_difference, read_saved, scenario_in
from l2d2c_sim.runs.live import JournalRunner
from l2d2c_sim.runs.observers import Observers
from l2d2c_sim.runs.replay import Replay
from l2d2c_sim.runs.summary import exchange_warnings
from l2d2c_sim.scenario.layers import Layers
from l2d2c_sim.scenario.learners import MaskPPOSettings
from l2d2c_sim.scenario.network import Network
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.tasks.trials import Trials


def _plan_as_run(layers: Layers) -> Plan:
    """Earlier releases guessed at tables that are now refused, so a saved network may be unreadable.

    Agents on a real network took no notice of such files, so no figure rests on them.
    """
    try:
        return make_plan(layers, Trials(refuse=False), as_saved=True)
    except BadInput:
        keys = ["topology", "placement", "contacts", "radio", "uplink", "downlink", "per_node"]
        without = dict.fromkeys([*(f"network.{key}" for key in keys), "churn", "faults"])
        layers = layers.overridden(without, "the saved scenario", Path())
        return make_plan(layers, Trials(refuse=False), as_saved=True)


def _trained_by(scenarios: Sequence[Scenario]) -> dict[str, str]:
    """Name the agents' engines and devices, which may differ."""
    described = (each for each in Fleet(scenarios[0]).learners.values() if isinstance(each, MaskPPOSettings))
    if not (learners := [MaskPPO(scenarios[0].with_learner(each), "cpu") for each in described]):
        return {}
    devices = sorted({own_device(scenario, "auto") for scenario in scenarios})
    engines = dict.fromkeys(engine_on(learner, device)[0] for device in devices for learner in learners)
    return {"engine": " and ".join(engines), "device": " and ".join(devices)}


class MergeRunner(JournalRunner):
    """Makes one run of the folders that agents on a real network wrote."""

    _is_emulated = False

    def __init__(self, folders: Sequence[Path], out: Path | None) -> None:
        if out is not None and (out / JOURNAL).exists():
            raise BadInput(f"{out}: this is an agent's folder. Give --out another.")
        self._agents: dict[int, Path] = {}
        self._journals: dict[int, list[Line]] = {}
        for folder in folders:
            self._read(folder)
        layers = read_saved(folders[0])
        scenarios = [scenario_in(folder) for folder in folders]
        for other, scenario in zip(folders[1:], scenarios[1:], strict=True):
            if problem := first_difference(scenarios[0], scenario):
                raise BadInput(f"{folders[0]} and {other} ran different scenarios: {problem}.")
        self._trained_by = _trained_by(scenarios)
        if self._trained_by.get("engine") == "triton":  # a merge only evaluates, and needs no GPU
            layers = layers.overridden({"learner.engine": "auto", "learner.batch": None}, "the merge", Path())
        plan = _plan_as_run(layers)
        super().__init__(plan, "merged", device="cpu")
        self._errors = clock_errors(self._journals)
        self.warnings = []  # the simulator's are about a network that was not there
        if ignored := not_emulated(plan):
            self.warnings.append(f"The agents ran on a real network, and ignored: {', '.join(ignored)}.")
        if missing := [agent for agent in range(plan.scenario.hosts) if agent not in self._agents]:
            self.warnings.append(
                f"No folder was given for these agents: {', '.join(map(str, missing))}. They count as "
                "unfinished, and the messages that they sent or may have received are left out."
            )

    def _read(self, folder: Path) -> None:
        if not (folder / JOURNAL).is_file() or not (folder / "scenario.yaml").is_file():
            raise BadInput(f"{folder}: this is not a folder that `l2d2c-sim agent` wrote.")
        lines, _ = read_journal(folder)
        began = lines[0][1] if lines else None
        if not isinstance(began, Began):
            raise BadInput(f"{folder}: this agent never started. Leave it out.")
        if began.agent in self._agents:
            raise BadInput(
                f"{self._agents[began.agent]} and {folder} are both agent {began.agent}. Give one."
            )
        self._agents[began.agent], self._journals[began.agent] = folder, lines

    def _execute(self, folder: Path | None, progress: Callable[[float], None] | None) -> RunData:
        """Of the real network only the two ends of each message are known, which makes it a mesh."""
        agents = self._plan.scenario.hosts
        mesh = Layout(agents, None, self._plan.layout.default_link, range(agents))
        network = NetworkState(mesh, Network(), 0, interval=self._plan.scenario.agents.iteration_time)
        run = self._replay(self._agents, network, folder)
        run.summary["topology"] = {"kind": "mesh", "nodes": agents, "links": mesh.link_count}
        return run

    def _play(self, replay: Replay) -> int:
        journals = on_one_clock(self._journals, self._errors)
        return replay.play(
            in_causal_order({agent: list(_with_lives(lines)) for agent, lines in journals.items()})
        )

    def _links(self, network: NetworkState) -> dict[str, list[Any]]:
        links = super()._links(network)
        return links | dict.fromkeys(("latency_s", "bandwidth_bit_s"), [None] * len(links["source"]))

    def _complete(self, summary: dict[str, Any], replay: Replay, observers: Observers) -> None:
        ahead = {str(agent): seconds(error) for (agent, _), error in sorted(self._errors.items())}
        summary["live"]["clock_ahead_s"] = ahead
        summary |= self._trained_by
        summary["warnings"] += exchange_warnings(self._plan, summary)
        summary |= {"faults": [], "churn": None, "notes": [], "wall_time_s": summary["sim_time_s"]}
        if replay.trainers - self._agents.keys():  # what a missing agent trained cannot be checked
            verdicts = summary["expectations"]
            summary["expectations"] = [item for item in verdicts if item["name"] != "invariant.provenance"]


def _with_lives(lines: Sequence[Line]) -> Iterator[Line]:
    """An agent is down between its lives. Its last exit ends the experiment, so its masks go on counting."""
    last, said_goodbye = None, False
    for time, entry in lines:
        if isinstance(entry, Began):
            if last is not None:
                yield last, Noted(Note("leave" if said_goodbye else "crash"))
            yield time, Noted(Note("join" if last is None else "restart"))
            said_goodbye = False
        last, said_goodbye = time, said_goodbye or isinstance(entry, Ended)
        yield time, entry


Journals = Mapping[int, Sequence[Line]]
Life = tuple[int, int]  # agent, incarnation: a process keeps one steady clock
Frame = tuple[int, int]  # stream, position


def _lives(journals: Journals) -> Iterator[tuple[Life, int, Entry]]:
    """Give the entries with times as each machine's calendar clock has them."""
    for agent, lines in journals.items():
        life, epoch = (agent, 0), 0
        for time, entry in lines:
            if isinstance(entry, Began):
                life, epoch = (agent, entry.incarnation), entry.epoch
            yield life, epoch + time, entry


def clock_errors(journals: Journals) -> dict[Life, int]:
    """Say how far each clock is ahead of the lowest agent's, if the quickest frames each way take as long.

    The error of an estimate is at most half of the round trips that it rests on.
    """
    written = {(e.stream, e.position): (life, t) for life, t, e in _lives(journals) if isinstance(e, Wrote)}
    quickest: dict[Life, dict[Life, float]] = {}  # by writer, then reader
    for life, time, entry in _lives(journals):
        quickest.setdefault(life, {})
        if isinstance(entry, Read) and (entry.stream, entry.position) in written:
            writer, then = written[entry.stream, entry.position]
            delays = quickest.setdefault(writer, {})
            delays[life] = min(delays.get(life, math.inf), time - then)
    errors: dict[Life, int] = {}
    for root in sorted(quickest):
        # One that has talked to none of those so far is trusted as far as its agent's earlier life.
        frontier = [(0.0, root, errors.get((root[0], root[1] - 1), 0))]
        while frontier:
            doubt, life, error = heapq.heappop(frontier)
            if life not in errors:
                errors[life] = error
                for peer, there in quickest[life].items():
                    if (back := quickest[peer].get(life)) is not None:
                        heapq.heappush(frontier, (doubt + there + back, peer, error + int(there - back) // 2))
    return errors


def on_one_clock(journals: Journals, errors: Mapping[Life, int]) -> dict[int, list[Line]]:
    """Time 0 is when the first agent began."""
    moved: dict[int, list[Line]] = {agent: [] for agent in journals}
    for life, time, entry in _lives(journals):
        moved[life[0]].append((time - errors[life], entry))
    zero = min(lines[0][0] for lines in moved.values())
    return {agent: [(time - zero, entry) for time, entry in lines] for agent, lines in moved.items()}


def in_causal_order(journals: Journals) -> Iterator[tuple[int, int, Entry]]:
    """Give time, agent and entry. Each journal keeps its order, and a frame is written before it is read."""
    unwritten = {(e.stream, e.position) for _, _, e in _lives(journals) if isinstance(e, Wrote)}
    heads = sorted((lines[0][0], agent, 0) for agent, lines in journals.items() if lines)
    waiting: dict[Frame, list[tuple[int, int, int]]] = {}
    now = 0
    while heads or waiting:
        if not heads:  # only a peer that lies about its streams can make readers wait for each other
            frame, heads = waiting.popitem()
            unwritten.discard(frame)
        head = time, agent, index = heapq.heappop(heads)
        entry = journals[agent][index][1]
        if isinstance(entry, Read) and (entry.stream, entry.position) in unwritten:
            heapq.heappush(waiting.setdefault((entry.stream, entry.position), []), head)
            continue
        if isinstance(entry, Wrote):
            unwritten.discard((entry.stream, entry.position))
            for reader in waiting.pop((entry.stream, entry.position), ()):
                heapq.heappush(heads, reader)
        now = max(now, time)
        yield now, agent, entry
        if index + 1 < len(journals[agent]):
            heapq.heappush(heads, (journals[agent][index + 1][0], agent, index + 1))

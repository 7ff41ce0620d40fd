"""`l2d2c-sim merge`: the folders of agents that ran on a real network, as one run."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.records import Note
from l2d2c_sim.core.time import seconds
from l2d2c_sim.live.feasibility import not_emulated
from l2d2c_sim.live.journal import JOURNAL, Began, Ended, Line, Noted, read_journal
from l2d2c_sim.network.fabric import Fabric
from l2d2c_sim.network.layout import Layout
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.results.run import Run
from l2d2c_sim.runner.live import JournalRunner
from l2d2c_sim.runner.live_replay import Replay
from l2d2c_sim.runner.merge_order import clock_errors, in_causal_order, on_one_clock
from l2d2c_sim.runner.observers import Observers
from l2d2c_sim.scenario.loading import read_layers
from l2d2c_sim.scenario.network import Network


class MergeRunner(JournalRunner):
    def __init__(self, folders: Sequence[Path], out: Path | None) -> None:
        if out is not None and (out / JOURNAL).exists():
            raise BadInput(f"{out}: this is an agent's folder. Give --out another.")
        self._agents: dict[int, Path] = {}
        self._journals: dict[int, list[Line]] = {}
        for folder in folders:
            self._read(folder)
            _check_same_scenario(folders[0], folder)
        plan = make_plan(read_layers(folders[0] / "scenario.yaml"))
        super().__init__(plan, "merged", device="cpu")
        self._errors = clock_errors(self._journals)
        self.warnings = []  # the simulator's are about a network that was not there
        if ignored := not_emulated(plan):
            self.warnings.append(f"The agents ran on a real network, and ignored: {', '.join(ignored)}.")
        if missing := [agent for agent in range(plan.scenario.agents.count) if agent not in self._agents]:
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

    def _execute(self, folder: Path | None, progress: Callable[[float], None] | None) -> Run:
        """Of the real network only the two ends of each message are known, which makes it a mesh."""
        agents = self._plan.scenario.agents.count
        mesh = Layout(agents, None, self._plan.layout.default_link, range(agents))
        run = self._replay(self._agents, Fabric(mesh, Network(), 0), folder)
        run.summary["topology"] = {"kind": "mesh", "nodes": agents, "links": mesh.link_count}
        return run

    def _play(self, replay: Replay) -> int:
        journals = on_one_clock(self._journals, self._errors)
        return replay.play(
            in_causal_order({agent: list(_with_lives(lines)) for agent, lines in journals.items()})
        )

    def _links(self, fabric: Fabric) -> dict[str, list[Any]]:
        links = super()._links(fabric)
        return links | dict.fromkeys(("latency_s", "bandwidth_bit_s"), [None] * len(links["source"]))

    def _complete(self, summary: dict[str, Any], replay: Replay, observers: Observers) -> None:
        ahead = {str(agent): seconds(error) for (agent, _), error in sorted(self._errors.items())}
        summary["live"]["clock_ahead_s"] = ahead
        summary |= {"faults": [], "churn": None, "wall_time_s": summary["sim_time_s"]}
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


def _check_same_scenario(first: Path, other: Path) -> None:
    texts = ((folder / "scenario.yaml").read_text(encoding="utf-8").splitlines() for folder in (first, other))
    for ours, theirs in zip_longest(*texts, fillvalue=""):
        if ours != theirs:
            problem = f"one has '{ours.strip()}' where the other has '{theirs.strip()}'"
            raise BadInput(f"{first} and {other} ran different scenarios: {problem}.")

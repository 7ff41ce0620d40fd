"""What L2D2-C promises: the margin, and liveness. These keep their own account, apart from the protocol's."""

import math
from collections import defaultdict
from collections.abc import Sequence

from l2d2c_sim.agent.hubs import CLAIM_LIFE_IN_REPORTS
from l2d2c_sim.agent.protocol import World
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Record
from l2d2c_sim.network.faults.schedule import CONTACT
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.seam import Adopted, AdoptionRule, Note, QueryStep, Trained, Verdict, seconds

MAX_LIVENESS_AGENTS = 200
# One query can fail by bad luck: the provider that it finds may relapse before it is asked.
FRUITLESS_QUERIES = 3


def _beats(theirs: float, own: float, margin: float, floor: float) -> bool:
    return theirs - margin * abs(theirs - floor) > own


def margin_rule(margin: float, floors: Sequence[float]) -> AdoptionRule:
    def holds(adoption: Adopted, own: float) -> bool:
        return _beats(adoption.mask.performance, own, margin, floors[adoption.task])

    return AdoptionRule("margin", "no agent adopts a mask that fails the margin", holds)


def why_no_liveness(plan: Plan) -> str | None:
    """Liveness is promised only once nothing is being lost any more."""
    scenario = plan.scenario
    if not (plan.discovery.asks_all or plan.uses_hubs):
        return "only broadcast and hub discovery promise it"
    if len(plan.protocols) > 1:
        return "some agents have a protocol of their own"
    if plan.fleet.is_unlike:
        return "a better mask may be over a backbone that the agent cannot use"
    if plan.adversaries or plan.settings.verify:
        return "adversaries and verification may keep a better mask from an agent"
    if plan.uses_hubs and not scenario.network.forwarding:
        return "without forwarding, a hub may know only of providers that are out of the asker's reach"
    if plan.limits.vary:
        return "a rate trace may hold messages up for any time"
    if plan.loses_messages_for_ever:
        return "loss, query_drop and random churn never end"
    if scenario.agents.count > MAX_LIVENESS_AGENTS:
        return f"it is checked for at most {MAX_LIVENESS_AGENTS} agents"
    return None


def repair_time(plan: Plan) -> int:
    """Work out how long the protocol may take to forget the last fault."""
    scenario, protocol = plan.scenario, plan.settings
    if not isinstance(scenario.expect.liveness, bool):
        return scenario.expect.liveness
    time: int = protocol.transfer_timeout + protocol.connect_timeout
    if protocol.probe_interval or plan.uses_hubs:  # Or else each query probes all offline peers.
        # Every other probe may go to a missed hub, so a peer's turn comes within twice their number.
        time += 2 * scenario.agents.count * protocol.probe_period
    if plan.uses_hubs:
        time += (CLAIM_LIFE_IN_REPORTS + 1) * protocol.report_interval
    return time


class Liveness:
    """Once nothing is going wrong any more, an agent that keeps asking gets a better mask in its reach.

    Contacts may never end. Under broadcast the promise is for a pair that stays connected long enough,
    whatever the other links do. Hubs depend on many links, so there each contact counts as a fault.
    """

    def __init__(self, plan: Plan, world: World) -> None:
        self._plan, self._world = plan, world
        self._repair = repair_time(plan)
        self._held: defaultdict[int, dict[int, float]] = defaultdict(dict)  # It goes by task, then agent.
        # By asker and task, these hold since when each provider is better, and the times of vain queries.
        self._better: defaultdict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        self._fruitless: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        self._last_fault = self._windows = self._tested = 0
        self._breach: str | None = None
        self._by_pairs = plan.scenario.network.moves and not plan.uses_hubs
        self._together: dict[tuple[int, int], int] = {}  # Each pair has been connected since then.

    def record(self, now: int, agent: int | None, record: Record) -> None:
        if self._by_pairs and isinstance(record, Note) and record.fault == CONTACT:
            if record.kind == "link_down":
                connected = self._world.connected
                self._together = {pair: at for pair, at in self._together.items() if connected(*pair)}
        elif isinstance(record, Note) and record.fault is not None:
            self._last_fault = now
            self._windows += (record.kind == "degrade") - (record.kind == "restore")
            if agent is not None and record.kind in (*GOES_DOWN, *GOES_UP, "amnesia"):
                for task, held in self._held.items():
                    if record.kind == "amnesia":
                        held.pop(agent, None)
                    self._compare(now, agent, task)
        elif isinstance(record, Trained | Adopted) and agent is not None:
            self._held[record.task][agent] = record.mask.performance
            if isinstance(record, Adopted):
                self._fruitless.pop((agent, record.task), None)
            self._compare(now, agent, record.task)
        elif isinstance(record, Note) and record.kind == "forget" and agent is not None:
            assert record.task is not None
            self._held[record.task].pop(agent, None)
            self._compare(now, agent, record.task)
        elif isinstance(record, QueryStep) and record.name == "queries" and agent is not None:
            self._on_query(now, agent, record.value)

    def verdict(self) -> Verdict:
        expected = f"{seconds(self._repair):g} s after the last fault, asking brings a better mask in reach"
        held = f"it held for {self._tested} {'query' if self._tested == 1 else 'queries'}"
        tested = held if self._tested else "untested: no query came so late"
        return Verdict(
            name="liveness", expected=expected, actual=self._breach or tested, met=not self._breach
        )

    def _compare(self, now: int, agent: int, task: int) -> None:
        scenario, held = self._plan.scenario, self._held[task]
        margin, floor = self._plan.settings.margin, self._plan.floors[task]
        # A hub takes a claim of the floor for no mask at all, and it hides any that are lower.
        least = floor if self._plan.uses_hubs else -math.inf
        for other in range(scenario.agents.count):
            for asker, provider in (agent, other), (other, agent):
                theirs = held.get(provider, least)
                if theirs > least and _beats(theirs, held.get(asker, floor), margin, floor):
                    self._better[asker, task].setdefault(provider, now)
                else:
                    self._better[asker, task].pop(provider, None)

    def _on_query(self, now: int, asker: int, task: int) -> None:
        calm = max(self._last_fault, self._world.last_drop())
        if self._by_pairs:
            calm = max(calm, self._world.last_cut(asker))
        better = self._better[asker, task]
        others = range(self._plan.scenario.agents.count) if self._by_pairs else better
        # Each peer in reach, with the time from which no contact's end has parted the two.
        peers = {
            peer: self._together.setdefault((asker, peer), now) if self._by_pairs else 0
            for peer in others
            if peer != asker and self._in_reach(asker, peer)
        }
        calm = max(calm, min(peers.values(), default=now if self._by_pairs else 0))
        if self._windows or self._breach or now < calm + self._repair:
            return
        self._tested += 1
        since, provider = min(
            ((max(at, peers[peer]), peer) for peer, at in better.items() if peer in peers), default=(now, 0)
        )
        due = max(calm, since) + self._repair
        asked = self._fruitless[asker, task] = [
            at for at in (*self._fruitless[asker, task], now) if at >= due
        ]
        protocol = self._plan.settings
        # A mask is adopted at the boundary after it came, and jitter at most doubles an iteration.
        answer = (
            protocol.reply_window + protocol.transfer_timeout + 2 * self._plan.timetable.iteration_time(asker)
        )
        if len(asked) > FRUITLESS_QUERIES and now >= asked[FRUITLESS_QUERIES - 1] + answer:
            self._breach = (
                f"at {seconds(now):.6g} s agent {asker} is still asking for task {task}, "
                f"and agent {provider} has held a better mask since {seconds(since):.6g} s"
            )

    def _in_reach(self, asker: int, provider: int) -> bool:
        if not self._plan.uses_hubs:
            return self._can_call(asker, provider)
        own, theirs = self._hub_of(asker), self._hub_of(provider)
        if own is None or theirs is None:
            return False  # Gossip finds a mask only by chance.
        return self._can_call(theirs, own) and self._world.connected(asker, provider)

    def _hub_of(self, agent: int) -> int | None:
        return next((hub for hub in self._plan.place(agent).own_hubs if self._can_call(agent, hub)), None)

    def _can_call(self, agent: int, peer: int) -> bool:
        return self._world.connected(agent, peer) and self._world.knows(agent, peer)

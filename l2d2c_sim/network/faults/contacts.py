"""Links that come and go. Each is down except during its contacts, which are random or from a trace."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby
from operator import itemgetter

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.traces import FOREVER, Window, read_contacts
from l2d2c_sim.network.faults.churn import agents_named
from l2d2c_sim.network.faults.schedule import CONTACT, Change, exponential
from l2d2c_sim.network.topology.layout import Layout, LinkSpec
from l2d2c_sim.scenario.schema import Scenario

MAX_RANDOM_LINKS = 500_000
MAX_RANDOM_CONTACTS = 20_000_000

Pair = tuple[int, int]  # two nodes, the lower first
_Switch = tuple[int, bool, Pair]  # when a link comes up, or goes down


@dataclass(frozen=True)
class ContactTrace:
    """A contact trace among agents. It is empty where contacts are random, or there are none."""

    agents: Mapping[str, int] = field(default_factory=dict)  # by their names in the trace
    windows: Mapping[Pair, Sequence[Window]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def layout(self, hosts: int, link: LinkSpec) -> Layout:
        """The pairs that ever meet are the topology."""
        links: list[dict[int, LinkSpec]] = [{} for _ in range(hosts)]
        for one, other in self.windows:
            links[one][other] = links[other][one] = link
        labels = {agent: name for name, agent in self.agents.items()}
        return Layout(hosts, links, link, range(hosts), labels=labels, notes=self.notes)


def contact_trace(scenario: Scenario) -> ContactTrace:
    contacts, key = scenario.network.contacts, "network.contacts"
    if contacts is None or contacts.trace is None:
        return ContactTrace()
    if scenario.network.topology.kind != "mesh":
        raise BadSetting("network.topology", "the pairs of a contact trace are the topology. Remove this.")
    names, windows, notes = read_contacts(contacts)
    # A name is the same agent in both traces.
    of_churn = scenario.churn.names if scenario.churn and scenario.churn.names else {}
    mapped = contacts.names or {name: of_churn[name] for name in names if name in of_churn}
    agents = agents_named(f"{key}.names", names, mapped, scenario)
    ids = [agents.get(name) for name in names]
    among = {
        (min(one, other), max(one, other)): own
        for (first, second), own in windows.items()
        if (one := ids[first]) is not None and (other := ids[second]) is not None
    }
    if not among:
        problem = f"no two of the agents ever meet. The trace has {counted(len(names), 'name')}: raise this."
        raise BadSetting("agents.count", problem)
    if surplus := len(names) - len(agents):
        notes.append(f"Ignored the contacts of {counted(surplus, 'name')} surplus to the agents.")
    return ContactTrace(agents, among, notes)


def check_random_contacts(scenario: Scenario, layout: Layout, duration: int) -> None:
    contacts, links = scenario.network.contacts, layout.topology.link_count
    if not (contacts and contacts.up and contacts.down):
        return
    if links > MAX_RANDOM_LINKS:
        problem = f"{links:,} links would come and go, and the limit is {MAX_RANDOM_LINKS:,}."
        raise BadSetting("network.contacts", f"{problem} Use a sparser topology.")
    if (count := links * duration // (contacts.up + contacts.down)) > MAX_RANDOM_CONTACTS:
        problem = f"the run has about {count:,} contacts, past the limit of {MAX_RANDOM_CONTACTS:,}."
        raise BadSetting("network.contacts", f"{problem} Raise `up` or `down`, or use a sparser topology.")


def all_links(layout: Layout) -> list[Pair]:
    """List the links that come and go. Those of a server are steady."""
    layout = layout.topology
    if layout.links is None:
        return list(combinations(range(layout.nodes), 2))
    pairs = (
        (min(one, other), max(one, other)) for one, others in enumerate(layout.links) for other in others
    )
    return sorted({pair for pair in pairs if pair[0] != pair[1]})


def contact_changes(scenario: Scenario, layout: Layout, trace: ContactTrace) -> Iterator[Change]:
    """The starts and ends of all contacts, in order of time. Random ones never run out."""
    switches = _traced(trace) if trace.windows else _random(scenario, all_links(layout))
    for (time, up), together in groupby(switches, key=itemgetter(0, 1)):
        links = [link for _, _, link in together]
        yield Change(time, "link_up" if up else "link_down", CONTACT, up, links=links)


def _traced(trace: ContactTrace) -> Iterator[_Switch]:
    windows = [(link, window) for link, own in trace.windows.items() for window in own]
    starts = [(start, True, link) for link, (start, _) in windows]
    return iter(sorted(starts + [(end, False, link) for link, (_, end) in windows if end != FOREVER]))


def _random(scenario: Scenario, links: Sequence[Pair]) -> Iterator[_Switch]:
    """A link starts up with the chance that it is up at any later time, so the run has no warm-up."""
    contacts, draws = scenario.network.contacts, Draws(scenario.seed, "contacts")
    assert contacts and contacts.up and contacts.down
    up, down = contacts.up, contacts.down
    coming = []
    for link in links:
        starts_up = draws.uniform(*link, 0) < up / (up + down)
        coming.append((0 if starts_up else exponential(down, draws.uniform(*link, 1)), True, link, 2))
    heapq.heapify(coming)
    while coming:
        time, is_up, link, turn = coming[0]
        yield time, is_up, link
        lasts = exponential(up if is_up else down, draws.uniform(*link, turn))
        heapq.heapreplace(coming, (time + lasts, not is_up, link, turn + 1))

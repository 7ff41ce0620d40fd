"""Links that come and go. Each is down except during its contacts, from chance, a trace or a radio."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby
from operator import attrgetter, itemgetter

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.wording import counted
from l2d2c_sim.formats.contacts import read_contacts
from l2d2c_sim.formats.listing import Contact
from l2d2c_sim.formats.times import FOREVER, sped
from l2d2c_sim.network.faults.names import agents_named
from l2d2c_sim.network.faults.overlay import Stretch, Window, stretches_of, tunings_of, windows_of
from l2d2c_sim.network.faults.schedule import CONTACT, Change, exponential
from l2d2c_sim.network.mobility.meetings import Pair, Switch, meetings
from l2d2c_sim.network.mobility.paths import Movement
from l2d2c_sim.network.topology.layout import Layout, LinkSpec
from l2d2c_sim.network.topology.rates import Tuning
from l2d2c_sim.scenario.schema import Scenario

MAX_RANDOM_LINKS = 500_000
MAX_RANDOM_CONTACTS = 20_000_000


@dataclass(frozen=True)
class ContactTrace:
    """A contact trace among agents. It is empty where contacts are random, or there are none."""

    agents: Mapping[str, int] = field(default_factory=dict)  # These go by their names in the trace.
    windows: Mapping[Pair, Sequence[Window]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    stretches: Mapping[Pair, Sequence[Stretch]] = field(default_factory=dict)  # Contacts may bring values.

    def layout(self, hosts: int, link: LinkSpec) -> Layout:
        """The pairs that ever meet are the topology. Forecasts must hold for a link's worst values."""
        links: list[dict[int, LinkSpec]] = [{} for _ in range(hosts)]
        for pair in self.windows:
            for way, (source, target) in enumerate((pair, pair[::-1])):
                specs = [stretch.specs[way] for stretch in self.stretches.get(pair, ())]
                links[source][target] = _worst(specs) if specs else link
        labels = {agent: name for name, agent in self.agents.items()}
        varies = bool(self.stretches)
        return Layout(hosts, links, link, range(hosts), labels=labels, notes=self.notes, varies=varies)


def contact_trace(scenario: Scenario) -> ContactTrace:
    network, settings = scenario.network, scenario.network.contacts
    if settings is None or settings.trace is None:
        return ContactTrace()
    if network.topology.kind != "mesh":
        raise BadSetting("network.topology", "the pairs of a contact trace are the topology. Remove this.")
    listed = read_contacts(settings)
    contacts, ranges = (_played(spans, settings.speed) for spans in (listed.contacts, listed.ranges))
    if not contacts:
        raise BadSetting("network.contacts.trace", "no contact between two nodes lasts any time.")
    names = list(dict.fromkeys(name for contact in contacts for name in (contact.source, contact.target)))
    # A name is the same agent in both traces.
    of_churn = scenario.churn.names if scenario.churn and scenario.churn.names else {}
    mapped = settings.names or {name: of_churn[name] for name in names if name in of_churn}
    agents, mapping = agents_named("network.contacts.names", names, mapped, scenario, listed.numbers)
    among, ranges_among = _by_pair(contacts, agents), _by_pair(ranges, agents)
    if not among:
        problem = f"no two of the agents ever meet. The trace has {counted(len(names), 'name')}: raise this."
        raise BadSetting("agents.count", problem)
    windows = {pair: windows_of(own) for pair, own in among.items()}
    found = f"{counted(sum(map(len, windows.values())), 'contact')} of {counted(len(windows), 'pair')}"
    notes = [f"Read {listed.format} with {found} among {counted(len(agents), 'name')}.", *listed.notes]
    remarks = {
        "Left out {} of no length, or of a node with itself.": len(listed.contacts) - len(contacts),
        "No end is stated for {}, so those links stay up.": sum(span.end == FOREVER for span in contacts),
    }
    notes += [remark.format(counted(count, "contact")) for remark, count in remarks.items() if count]
    if surplus := len(names) - len(agents):
        notes.append(f"Ignored the contacts of {counted(surplus, 'name')} surplus to the agents.")
    if all(span.latency is None and span.bandwidth is None for span in contacts + ranges):
        return ContactTrace(agents, windows, notes + mapping)
    notes.append("Contacts bring their own latency or rate, and a way that has none takes the other way's.")
    link = LinkSpec(network.latency, network.bandwidth, network.loss, network.packet_loss)
    labels = {agent: name for name, agent in agents.items()}
    stretches = {
        pair: stretches_of(own, ranges_among.get(pair, []), labels[pair[0]], link)
        for pair, own in among.items()
    }
    return ContactTrace(agents, windows, notes + mapping, stretches)


def _played(spans: list[Contact], speed: float | None) -> list[Contact]:
    """Give those that join two nodes for some time of the run, in the order in which they start."""
    if speed:
        spans = [span._replace(start=sped(span.start, speed), end=sped(span.end, speed)) for span in spans]
    return sorted((s for s in spans if s.source != s.target and s.start < s.end), key=attrgetter("start"))


def _by_pair(spans: list[Contact], agents: Mapping[str, int]) -> dict[Pair, list[Contact]]:
    pairs: dict[Pair, list[Contact]] = {}
    for span in spans:
        if span.source in agents and span.target in agents:
            one, other = sorted((agents[span.source], agents[span.target]))
            pairs.setdefault((one, other), []).append(span)
    return pairs


def _worst(specs: list[LinkSpec]) -> LinkSpec:
    return min(specs, key=attrgetter("bandwidth"))._replace(latency=max(spec.latency for spec in specs))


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


def contact_changes(
    scenario: Scenario, layout: Layout, trace: ContactTrace, movement: Movement | None
) -> Iterator[Change]:
    """Give the changes of all contacts in order of time. A link has its values before it comes up."""
    if movement and scenario.network.radio:
        return _switchings(meetings(movement, scenario.network.radio.range))
    switches = _traced(trace) if trace.windows else _random(scenario, all_links(layout))
    return iter(heapq.merge(_retunings(trace), _switchings(switches), key=attrgetter("time")))


def _retunings(trace: ContactTrace) -> list[Change]:
    tunings: dict[int, dict[tuple[int, int], Tuning]] = {}
    for pair, stretches in trace.stretches.items():
        for time, there, back in tunings_of(stretches):
            tunings.setdefault(time, {}).update({pair: there, pair[::-1]: back})
    return [Change(time, "retune", CONTACT, tunings=tunings[time]) for time in sorted(tunings)]


def _switchings(switches: Iterator[Switch]) -> Iterator[Change]:
    for (time, up), together in groupby(switches, key=itemgetter(0, 1)):
        links = [link for _, _, link in together if link]
        yield Change(time, "link_up" if up else "link_down", CONTACT, up, links=links)


def _traced(trace: ContactTrace) -> Iterator[Switch]:
    windows = [(link, window) for link, own in trace.windows.items() for window in own]
    starts = [(start, True, link) for link, (start, _) in windows]
    return iter(sorted(starts + [(end, False, link) for link, (_, end) in windows if end != FOREVER]))


def _random(scenario: Scenario, links: Sequence[Pair]) -> Iterator[Switch]:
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

"""The network as it is now: who is up, what is cut, and the route that a message would take."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

from msgspec.structs import replace

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.network.bandwidth import Channel, Link, Route
from l2d2c_sim.network.limits import RateLimits, limits_of
from l2d2c_sim.network.meter import Meter
from l2d2c_sim.network.routes import Damage, DirectPaths, MovingPaths, paths_over
from l2d2c_sim.network.tcp import HEADER_BYTES, SEGMENT_BYTES
from l2d2c_sim.network.topology.layout import Layout
from l2d2c_sim.network.topology.rates import ShiftedCycle, Tuning
from l2d2c_sim.scenario.network import Network

MAX_CACHED_HOPS = 2_000_000

# A longer route is seldom taken twice, unless the network is small enough for all of them to be kept.
MAX_CACHED_LENGTH = 32


class NetworkState:
    """`epoch` counts the failures so far, so a message can tell whether one met it on its way."""

    def __init__(
        self,
        layout: Layout,
        settings: Network,
        seed: int,
        limits: RateLimits | None = None,
        interval: int = SECOND,
        strangers: int = 0,
    ) -> None:
        """A plan has the `limits`, which spares reading its rate traces again. `interval` is the meter's.

        Among the first `strangers` nodes, all links start down.
        """
        self.layout = layout
        self.epoch = self.last_crash = 0  # The second is the epoch in which an agent last went down.
        self.up = [True] * len(layout.homes)
        self.links: list[dict[int, Link]] = [{} for _ in range(layout.nodes)]  # used so far, by their ends
        self.meter = Meter(layout.nodes, interval)
        self._header = HEADER_BYTES if settings.transport == "tcp" else 0  # of each segment, in the load
        self._loss_floor = 0.0
        self._latency_floor = 0
        limits = limits or limits_of(layout, settings, seed)
        self._uplinks, self._downlinks = _channels(limits.uplinks), _channels(limits.downlinks)
        self._damage = Damage(strangers=strangers)
        self._paths = paths_over(layout, self._damage, settings, seed)
        self._misses_are_cheap = isinstance(self._paths, DirectPaths)
        self._routes_last = not isinstance(self._paths, MovingPaths)  # Otherwise none is worth keeping.
        self._routes: dict[int, Route | None] = {}
        self._indirect: list[int] = []  # the routes among them that a change elsewhere may alter
        self._cached_hops = 0
        # Where all links are alike and nothing else limits a route, its figures follow from its hops.
        specs = (spec for targets in layout.links or () for spec in targets.values())
        differ = layout.varies or layout.packet_losses or self._uplinks or self._downlinks
        is_even = not differ and all(spec == layout.default_link for spec in specs)
        self._by_hops: dict[int, Route] | None = {} if is_even else None
        self._sides: Sequence[int] | None = None  # of each agent
        self._agent_failed = [0] * len(layout.homes)  # the epoch of its latest failure
        self._splits: list[tuple[int, Mapping[int, int]]] = []

    def route(self, sender: int, receiver: int) -> Route | None:
        """Give the route, or None if the receiver is down or out of reach."""
        if not self.up[receiver]:
            return None
        if not self._routes_last:
            return self._find(sender, receiver)
        key = sender * len(self.up) + receiver
        route = self._routes.get(key)
        if route is None and key not in self._routes:
            route = self._find(sender, receiver)
            if route is None and self._misses_are_cheap:
                return None
            hops = len(route.links) if route else 0
            if self._cached_hops < MAX_CACHED_HOPS and hops <= MAX_CACHED_LENGTH:
                self._cached_hops += 4 + hops
                self._routes[key] = route
                homes = self.layout.homes
                if hops != 1 or not self._paths.is_direct(homes[sender], homes[receiver]):
                    self._indirect.append(key)
        return route

    def same_side(self, one: int, other: int) -> bool:
        """Say whether no partition parts two agents."""
        return self._sides is None or self._sides[one] == self._sides[other]

    def lost_on(self, route: Route, draws: Draws) -> int:
        """Give the hop, from 1, on which a message with these draws vanishes, or 0."""
        for hop, link in enumerate(route.links, 1):
            if draws.uniform(hop) < max(link.loss, self._loss_floor):
                return hop
        return 0

    def cut_short(self, sender: int, route: Route, hops: int) -> Route:
        """Give the part of a route that a message uses if it is lost on its last hop."""
        return self._over(sender, None, route.links[:hops])

    def count_packet(self, time: int, route: Route, size: int) -> None:
        """Count a control message of one packet that is not lost. Most are such, so this is short."""
        size += self._header
        nodes = self.meter.control_at(time)
        for link in route.links:
            link.messages += 1
            link.control_bytes += size
            nodes[link.source] += size
        if link.source != link.target:
            nodes[link.target] += size

    def count(self, began: int, ended: int, route: Route, size: int, has_masks: bool, lost: bool) -> None:
        """Count a message of any size. One that is `lost` never reaches the end of its last link."""
        size += -(-size // SEGMENT_BYTES) * self._header
        for link in route.links:
            link.messages += 1
            if has_masks:
                link.mask_bytes += size
            else:
                link.control_bytes += size
        crossed = route.links[:-1] if lost else route.links
        nodes = [route.links[0].source, *(link.target for link in crossed if link.source != link.target)]
        self.meter.add(began, ended, nodes, size, has_masks)

    def last_failure(self, one: int, other: int) -> int:
        """Give the epoch in which either of two agents last went down."""
        return max(self._agent_failed[one], self._agent_failed[other])

    def broke(self, since: int, sender: int, receiver: int, route: Route, farewell: bool = False) -> bool:
        """Say whether anything on the way has failed after that epoch. A farewell outlives its sender."""
        for link in route.links:
            if link.failed > since:
                return True
        if self.last_crash <= since and not (self._splits and self._splits[-1][0] > since):
            return False
        between = [] if self.layout.routers else [link.target for link in route.links]
        if any(
            self._agent_failed[agent] > since for agent in [receiver, *between, *[sender] * (not farewell)]
        ):
            return True
        splits = (groups for epoch, groups in self._splits if epoch > since)
        return any(
            groups.get(agent) != groups.get(sender) for groups in splits for agent in (receiver, *between)
        )

    def set_agent(self, agent: int, up: bool) -> None:
        self.up[agent] = up
        if not up:
            self.epoch += 1
            self._agent_failed[agent] = self.last_crash = self.epoch
        if not self.layout.routers:
            (self._damage.nodes.discard if up else self._damage.nodes.add)(agent)
            self._paths.update(nodes=[agent])
            if self._paths.forwards(agent):
                self._reroute()

    def set_links(self, links: Iterable[tuple[int, int]], up: bool) -> None:
        self.epoch += not up
        residents, ways = self.layout.residents, [ends for pair in links for ends in (pair, pair[::-1])]
        for source, target in ways:
            self._damage.set_link((source, target), up)
            if not up and (link := self.links[source].get(target)):
                link.failed = self.epoch  # One that was never used has no route, and no message on it.
                if self._routes:
                    pairs = product(residents.get(source, ()), residents.get(target, ()))
                    self._forget([sender * len(self.up) + receiver for sender, receiver in pairs])
        self._paths.update(links=ways)
        self._reroute()

    def retune(self, tunings: Mapping[tuple[int, int], Tuning]) -> None:
        """Give links the values of their contacts. A message keeps the latency with which it set out."""
        for ends, (spec, rates) in tunings.items():
            link = self.links[ends[0]].get(ends[1]) or self._new_link(*ends)
            link.latency, link.bandwidth, link.trace = spec.latency, spec.bandwidth, rates
            link.back = tunings[ends[1], ends[0]].spec
            if ends in self._damage.links:  # What was queued when the last contact ended is gone.
                link.free_at, link.bursts = 0, None
            if not (rates and link.flows):  # Otherwise its flows already follow `rates`.
                link.shared = spec.bandwidth
            if not link.flows:
                link.spare = spec.bandwidth
            self._damage.latencies[ends] = spec.latency
        self._paths.update(links=list(tunings))
        self._reroute(everything=True)

    def set_partitions(self, partitions: Sequence[Mapping[int, int]], new: Mapping[int, int] | None) -> None:
        """Each partition gives the group of the agents that it lists. The others form one more group."""
        if new is not None:
            self.epoch += 1
            self._splits.append((self.epoch, new))
        numbers: dict[tuple[int | None, ...], int] = {}
        groups = (tuple(partition.get(agent) for partition in partitions) for agent in range(len(self.up)))
        self._sides = [numbers.setdefault(group, len(numbers)) for group in groups] if partitions else None
        # A file's routers belong to no side, so there a partition only keeps the agents apart.
        self._damage.sides = None if self.layout.routers else self._sides
        self._paths.update(nodes=range(self.layout.nodes))
        self._reroute(everything=True)

    def set_floors(self, loss: float, latency: int) -> None:
        """Raise every link to at least this loss and latency."""
        self._loss_floor, self._latency_floor = loss, latency
        self._paths.set_floor(latency)
        if self._by_hops:
            self._by_hops.clear()
        self._reroute(everything=True)

    def _reroute(self, everything: bool = False) -> None:
        """Routes are found again when they are next needed. Those over one unbeatable link stay."""
        self._forget(list(self._routes) if everything else self._indirect)
        self._indirect.clear()

    def _forget(self, keys: Iterable[int]) -> None:
        for key in keys:
            if key in self._routes:
                route = self._routes.pop(key)
                self._cached_hops -= 4 + (len(route.links) if route else 0)

    def _find(self, sender: int, receiver: int) -> Route | None:
        if self._sides and not self.same_side(sender, receiver):
            return None
        source, target = self.layout.homes[sender], self.layout.homes[receiver]
        path = [source, target] if source == target else self._paths.find(source, target)
        if path is None:
            return None
        known, hops = self.links, []
        for node in path[1:]:
            hops.append(known[source].get(node) or self._new_link(source, node))
            source = node
        links = tuple(hops)
        if self._by_hops is None:
            return self._over(sender, receiver, links)
        if (alike := self._by_hops.get(len(links))) is None:
            alike = self._by_hops[len(links)] = self._over(sender, receiver, links)
        return replace(alike, links=links, channels=links)

    def _new_link(self, source: int, target: int) -> Link:
        layout = self.layout
        link = Link(source, target, layout.spec(source, target), layout.spec(target, source))
        self.links[source][target] = link
        return link

    def _over(self, sender: int, receiver: int | None, links: tuple[Link, ...]) -> Route:
        channels: tuple[Channel, ...] = links
        if self._uplinks or self._downlinks:
            # Where the agent is the node, what it forwards passes through its limits too.
            between = [] if self.layout.routers else [link.source for link in links[1:]]
            ups = [self._uplinks[agent] for agent in (sender, *between) if agent in self._uplinks]
            downs = [self._downlinks[agent] for agent in (*between, receiver) if agent in self._downlinks]
            channels = (*ups, *links, *downs)
        latency = back = 0
        floor, lossy = self._latency_floor, self._loss_floor > 0
        through = through_back = 1.0
        for link in links:
            latency += link.latency if link.latency > floor else floor
            back += link.back.latency if link.back.latency > floor else floor
            if link.is_lossy:
                lossy = lossy or link.loss > 0
                through *= 1 - link.packet_loss
                through_back *= 1 - link.back.packet_loss
        if at_nodes := self.layout.packet_losses:
            ends = (1 - at_nodes.get(links[0].source, 0)) * (1 - at_nodes.get(links[-1].target, 0))
            through, through_back = through * ends, through_back * ends
        least = min([channel.bandwidth for channel in channels])
        return Route(links, channels, latency, lossy, least, latency + back, 1 - through, 1 - through_back)


def _channels(limits: Mapping[int, int | ShiftedCycle]) -> dict[int | None, Channel]:
    return {
        agent: Channel(rate) if isinstance(rate, int) else Channel(rate.cycle.peak, rate)
        for agent, rate in limits.items()
    }

"""How bandwidth is shared, without a clock: callers say what time it is, and are told when to ask again.

A large message is a flow. Flows get max-min fair rates, set anew whenever one of them starts or ends.
A small message is a packet. Packets queue on each channel and together take at most one flow's share, or
what the flows leave. So a packet costs a few additions, and still no channel exceeds its bandwidth.

One flow more or less changes the rate of every flow in a congested network, if only by a hair. So in a crowd
of flows that have a `tolerance`, the rates stand until some channel is over- or underused by that much. And
then only the quicker flows need new ones, since no flow's fair rate depends on those that are quicker still.
"""

import heapq
import math
from collections import deque
from collections.abc import Container, Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from l2d2c_sim.core.time import SECOND
from l2d2c_sim.network.topology.layout import LinkSpec
from l2d2c_sim.network.topology.rates import ShiftedCycle


class Burst(NamedTuple):
    """Packets that take `rate` bits a second from a channel's flows."""

    start: int
    end: int
    rate: float


class Channel:
    """One direction of a link, or an agent's uplink or downlink.

    With a `trace`, `bandwidth` is the peak and `shared` the present rate, which flows share at each change.
    """

    __slots__ = ("bandwidth", "bursts", "flows", "free_at", "level", "shared", "spare", "taken", "trace")

    def __init__(self, bandwidth: int, trace: ShiftedCycle | None = None) -> None:
        self.bandwidth, self.trace = bandwidth, trace
        self.shared: float = bandwidth
        self.free_at = 0  # when its queue of packets will be empty
        # Most channels never carry a flow, and a mesh can have millions, so these start as None.
        self.flows: dict[Flow, None] | None = None
        self.bursts: deque[Burst] | None = None
        self.spare: float = bandwidth
        self.level = math.inf  # the rate of the flows whose bottleneck it is
        self.taken = 0  # the bytes of packets since its flows' rates were set


class Link(Channel):
    """One direction of a link, and what it has carried. Acknowledgements come by way of `back`."""

    __slots__ = (
        *("source", "target", "latency", "loss", "packet_loss", "back", "is_lossy", "failed"),
        *("messages", "control_bytes", "mask_bytes"),
    )

    def __init__(self, source: int, target: int, spec: LinkSpec, back: LinkSpec) -> None:
        super().__init__(spec.bandwidth)
        self.source, self.target, self.back = source, target, back
        self.latency, self.loss, self.packet_loss = spec.latency, spec.loss, spec.packet_loss
        self.is_lossy = bool(spec.loss or spec.packet_loss or back.packet_loss)
        self.failed = 0  # the network's epoch when it last went down
        self.messages = self.control_bytes = self.mask_bytes = 0


class Route(Struct, frozen=True):
    """The way from one agent to another. Acknowledgements come back over the same links."""

    links: tuple[Link, ...]
    channels: tuple[Channel, ...]  # the links, and the uplinks and downlinks along them
    latency: int
    lossy: bool  # it may lose a whole message
    bandwidth: int  # the least of its channels', with a trace at its peak
    round_trip: int
    packet_loss: float
    packet_loss_back: float

    @property
    def figures(self) -> tuple[Any, ...]:
        """These are all its fields but its links and channels."""
        return astuple(self)[2:]


PACKET_BYTES = 1500

# Up to this many flows that share channels always have their exact rates.
CROWD = 32

# A flow that packets keep from ending is looked at again after this part of its age, at the soonest.
_PATIENCE = 1e-3

# A trace's rate of 0, in bit/s. It moves nothing in any run, and can still be divided by.
_STALLED = 1e-9

_SHARED = attrgetter("shared")


class Flow:
    """Bytes on their way through channels. `tolerance` is a part of a channel's bandwidth."""

    __slots__ = ("bits", "cargo", "channels", "end", "group", "rate", "since", "started", "tolerance")

    def __init__(
        self, now: int, channels: Sequence[Channel], size: int, cargo: Any, tolerance: float = 0.0
    ) -> None:
        self.channels, self.cargo, self.tolerance = channels, cargo, tolerance
        self.started = self.since = self.end = now
        self.bits: float = 8 * size  # still to send at the time `since`
        self.rate = 0.0
        self.group: FlowGroup | None = None  # None once it has ended

    @property
    def bytes_left(self) -> int:
        return 0 if self.is_sent else math.ceil(self.bits / 8)

    @property
    def is_sent(self) -> bool:
        return self.bits <= self.rate / (2 * SECOND)  # less than half a nanosecond's worth is rounding


class FlowGroup:
    """Flows that are joined by shared channels. Their rates hold from `since`, and one may end at `due`."""

    __slots__ = ("channels", "current", "due", "ends", "flows", "planned", "since", "size")

    def __init__(self, now: int, first: Flow) -> None:
        self.since = self.due = now
        self.flows = [first]  # a crowd's list also has those that have slipped out
        self.channels: dict[Channel, int] = {}
        self.ends: list[tuple[int, int, Flow]] = []  # in a crowd, a heap of when each flow is to end
        self.size = self.planned = 0  # of a crowd: its flows, and the entries that `ends` has ever had
        self.current = True


# The flows that have ended, and the groups to `revisit` when they are due.
Change = tuple[list[Flow], list[FlowGroup]]


def queue_packet(now: int, channels: Iterable[Channel], size: int) -> int:
    """Queue a packet, and give the time at which its last bit has been sent."""
    sent, work = now, 8 * SECOND * size
    for channel in channels:
        start = channel.free_at
        if start < now:
            start = now
        if channel.flows:
            rate = max(channel.spare, channel.shared / (len(channel.flows) + 1))
            if channel.trace:
                end = channel.trace.end_of(start, math.ceil(work * channel.shared / rate))
            else:
                end = start + math.ceil(work / rate)
            _bursts(channel).append(Burst(start, end, work / (end - start)))
            channel.taken += size
        elif channel.trace:
            end = channel.trace.end_of(start, work)
        else:
            end = start - -work // channel.bandwidth
        channel.free_at = end
        if end > sent:
            sent = end
    return sent


def start_flow(now: int, flow: Flow) -> Change:
    for channel in flow.channels:
        if channel.flows or channel.trace:
            break
    else:
        return [], [_start_alone(now, flow)]
    met = (next(iter(channel.flows)).group for channel in flow.channels if channel.flows)
    groups = list(dict.fromkeys(group for group in met if group))
    level = min([channel.level for channel in flow.channels])
    slips_in = len(groups) == 1 and groups[0].size > CROWD and level < math.inf
    slips_in = slips_in and not any(channel.trace for channel in flow.channels)
    flows = [] if slips_in else _advance(now, groups)
    _enter(now, flow)
    return _slip_in(now, flow, level, groups[0]) if slips_in else _regroup(now, [*flows, flow])


def revisit(now: int, group: FlowGroup) -> Change:
    if not group.current or now != group.due:
        return [], []
    if group.size > CROWD and _is_on_time(now, group.ends[0][2], group):
        return _slip_out(now, group)
    return _regroup(now, _advance(now, [group]))


def abort_flows(now: int, aborted: Sequence[Flow]) -> Change:
    """End these flows at once. They are among the ended ones, with `bytes_left` unsent."""
    flows = _advance(now, dict.fromkeys(flow.group for flow in aborted if flow.group))
    return _regroup(now, flows, set(aborted))


def _start_alone(now: int, flow: Flow) -> FlowGroup:
    """Most flows meet no other. They have all of their slowest channel, and there is nothing to share."""
    _enter(now, flow)
    group = flow.group = FlowGroup(now, flow)
    slowest = min(flow.channels, key=_SHARED)
    flow.rate = slowest.level = rate = float(slowest.shared)
    for channel in flow.channels:
        channel.spare = channel.shared - rate
        group.channels[channel] = 0
    group.due = _due(now, flow)
    return group


def _slip_in(now: int, flow: Flow, rate: float, group: FlowGroup) -> Change:
    """Join a crowd, at the rate of the others at the flow's bottleneck."""
    flow.group, flow.rate = group, rate
    for channel in flow.channels:
        channel.spare -= rate
        group.channels[channel] = 0
    group.flows.append(flow)
    group.size += 1
    _plan_ends(group, [flow])
    overused = [channel for channel in flow.channels if channel.spare < -flow.tolerance * channel.bandwidth]
    # A channel that was no bottleneck holds back no flow to below this one's rate.
    floor = min(
        [rate if channel.level == math.inf else channel.level for channel in overused], default=math.inf
    )
    return _adjust(now, group, floor, flow.tolerance)


def _is_on_time(now: int, flow: Flow, group: FlowGroup) -> bool:
    """Say whether packets have taken too little of its channels to hold it up."""
    allowed = flow.tolerance * (now - group.since) / (8 * SECOND)
    return all(channel.taken <= allowed * channel.bandwidth for channel in flow.channels)


def _slip_out(now: int, group: FlowGroup) -> Change:
    flow, floor = heapq.heappop(group.ends)[2], math.inf
    flow.group, flow.bits = None, 0.0
    group.size -= 1
    _leave(flow)
    for channel in flow.channels:
        if not channel.flows:
            del group.channels[channel]
            continue
        channel.spare += flow.rate
        if channel.spare > flow.tolerance * channel.bandwidth:
            floor = min(floor, channel.level)
    group.due = -1
    ended, groups = _adjust(now, group, floor, flow.tolerance)
    return [flow, *ended], groups


def _adjust(now: int, group: FlowGroup, floor: float, tolerance: float) -> Change:
    """Set anew the rates of a crowd's flows that are at least as quick as `floor`."""
    while floor < math.inf:
        quick = [flow for flow in group.flows if flow.rate >= floor and flow.group is group]
        if 2 * len(quick) > group.size or not _share_again(now, quick):
            return _regroup(now, _advance(now, [group]))
        _plan_ends(group, quick)
        slowest = min([flow.rate for flow in quick], default=floor)
        floor = slowest if slowest < (1 - tolerance) * floor else math.inf
    while (first := group.ends[0])[2].group is not group or first[0] != first[2].end:
        heapq.heappop(group.ends)
    due, group.due = group.due, max(now, first[0])
    return [], [] if due == group.due else [group]


def _share_again(now: int, flows: list[Flow]) -> bool:
    """Share among these flows what all others leave, unless that is nothing."""
    unfixed: dict[Channel, int] = {}
    spare: dict[Channel, float] = {}
    for flow in flows:
        for channel in flow.channels:
            unfixed[channel] = unfixed.get(channel, 0) + 1
            spare[channel] = spare.get(channel, channel.spare) + flow.rate
    if any(rate <= 0 for rate in spare.values()):
        return False
    for channel, rate in spare.items():
        channel.spare, channel.level = rate, math.inf
    for flow in flows:
        flow.bits -= flow.rate * ((now - flow.since) / SECOND)
        flow.since = now
    _share(flows, unfixed)
    return True


def _plan_ends(group: FlowGroup, flows: list[Flow]) -> None:
    for flow in flows:
        flow.end = flow.since + max(1, round(flow.bits / flow.rate * SECOND))
        group.planned += 1
        heapq.heappush(group.ends, (flow.end, group.planned, flow))


def _enter(now: int, flow: Flow) -> None:
    """The packets that wait on an idle channel become a burst, which the flow has to share it with."""
    for channel in flow.channels:
        if channel.flows:
            channel.flows[flow] = None
            continue
        channel.flows, channel.taken, bursts = {flow: None}, 0, channel.bursts
        while bursts and bursts[0].end <= now:
            bursts.popleft()
        queued_from = bursts[-1].end if bursts else now
        if channel.free_at > queued_from:
            rate = channel.trace.at(queued_from)[0] if channel.trace else channel.bandwidth
            _bursts(channel).append(Burst(queued_from, channel.free_at, rate))


def _leave(flow: Flow) -> None:
    for channel in flow.channels:
        assert channel.flows is not None
        del channel.flows[flow]
        if not channel.flows:
            channel.flows, channel.bursts = None, channel.bursts or None
            channel.spare, channel.level = channel.bandwidth, math.inf


def _bursts(channel: Channel) -> deque[Burst]:
    if channel.bursts is None:
        channel.bursts = deque()
    return channel.bursts


def _advance(now: int, groups: Iterable[FlowGroup]) -> list[Flow]:
    """Take off what each flow has sent since its rate was set."""
    flows = []
    for group in groups:
        group.current = False
        elapsed = (now - group.since) / SECOND
        slowed: dict[Flow, float] = {}
        for channel in group.channels:
            if channel.bursts and elapsed:
                spare = max(channel.spare, 0.0) if group.size else channel.spare
                excess = _packet_bits(channel.bursts, group.since, now) / elapsed - spare
                if excess > 0:
                    kept = max(0.0, 1 - excess / max(channel.shared - spare, _STALLED))
                    slowed.update((flow, min(kept, slowed.get(flow, 1.0))) for flow in channel.flows or ())
        for flow in group.flows:
            if flow.group is group:
                flow.bits -= flow.rate * ((now - flow.since) / SECOND) * slowed.get(flow, 1.0)
                flow.since = now
                flows.append(flow)
    return flows


def _packet_bits(bursts: deque[Burst], since: int, now: int) -> float:
    bits = 0.0
    while bursts and bursts[0].start < now:
        start, end, rate = bursts[0]
        bits += rate * (min(end, now) - max(start, since)) / SECOND
        if end > now:
            break
        bursts.popleft()
    return bits


def _regroup(now: int, flows: list[Flow], aborted: Container[Flow] = ()) -> Change:
    ended: list[Flow] = []
    going: list[Flow] = []
    for flow in flows:
        flow.group = None
        (ended if flow.is_sent or flow in aborted else going).append(flow)
    for flow in ended:
        _leave(flow)
    return ended, [_gather(now, flow) for flow in going if flow.group is None] if going else []


def _gather(now: int, first: Flow) -> FlowGroup:
    group = first.group = FlowGroup(now, first)
    unfixed, changes = group.channels, []
    for flow in group.flows:  # grows as it is walked
        for channel in flow.channels:
            if channel not in unfixed and channel.flows:
                unfixed[channel] = len(channel.flows)
                if channel.trace:
                    rate, change = channel.trace.at(now)
                    channel.shared = rate or _STALLED
                    changes.append(change)
                channel.spare, channel.level, channel.taken = channel.shared, math.inf, 0
                for other in channel.flows:
                    if other.group is None:
                        other.group = group
                        group.flows.append(other)
    _share(group.flows, unfixed)
    if first.tolerance and len(group.flows) > CROWD and not changes:
        group.size = len(group.flows)
        _plan_ends(group, group.flows)
    group.due = min([_due(now, min(group.flows, key=lambda flow: flow.bits / flow.rate)), *changes])
    return group


def _due(now: int, flow: Flow) -> int:
    """Give the time at which to look whether the flow has ended."""
    wait = flow.bits / flow.rate * SECOND
    for channel in flow.channels:
        if channel.free_at > now:
            wait = max(wait, _PATIENCE * (now - flow.started))
    return now + max(1, round(wait))


def _share(flows: list[Flow], unfixed: dict[Channel, int]) -> None:
    """In progressive filling, the channel that offers its flows the least fixes their rate, and so on."""
    for flow in flows:
        flow.rate = 0.0
    offers = [
        (channel.spare / count, order, channel) for order, (channel, count) in enumerate(unfixed.items())
    ]
    heapq.heapify(offers)
    left = len(flows)
    while left:
        offered, order, channel = heapq.heappop(offers)
        if not unfixed[channel]:
            continue
        rate = channel.spare / unfixed[channel]
        if rate > offered:  # some of its flows were fixed elsewhere, and left more for the rest
            heapq.heappush(offers, (rate, order, channel))
            continue
        channel.level = rate
        for flow in channel.flows or ():
            if not flow.rate:
                flow.rate = rate
                left -= 1
                for crossed in flow.channels:
                    crossed.spare -= rate
                    unfixed[crossed] -= 1

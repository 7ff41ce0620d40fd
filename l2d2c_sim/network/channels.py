"""The things that have a bandwidth, and a route over them."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from l2d2c_sim.network.layout import LinkSpec

if TYPE_CHECKING:
    from l2d2c_sim.network.sharing import Flow


class Burst(NamedTuple):
    """Packets that take `rate` bits a second from a channel's flows."""

    start: int
    end: int
    rate: float


class Channel:
    """One direction of a link, or an agent's uplink or downlink."""

    __slots__ = ("bandwidth", "bursts", "flows", "free_at", "spare")

    def __init__(self, bandwidth: int) -> None:
        self.bandwidth = bandwidth
        self.free_at = 0  # when its queue of packets will be empty
        # Most channels never carry a flow, and a mesh can have millions, so these start as None.
        self.flows: dict[Flow, None] | None = None
        self.bursts: deque[Burst] | None = None
        self.spare: float = bandwidth


class Link(Channel):
    __slots__ = (
        *("source", "target", "latency", "loss"),
        *("messages", "control_bytes", "mask_bytes", "lost_control_bytes", "lost_mask_bytes"),
    )

    def __init__(self, source: int, target: int, spec: LinkSpec) -> None:
        super().__init__(spec.bandwidth)
        self.source, self.target = source, target
        self.latency, self.loss = spec.latency, spec.loss
        self.messages = self.control_bytes = self.mask_bytes = 0
        self.lost_control_bytes = self.lost_mask_bytes = 0  # of the above, what never reached the target


class Route(NamedTuple):
    links: tuple[Link, ...]
    channels: tuple[Channel, ...]  # the links, and the uplinks and downlinks along them
    latency: int
    lossy: bool

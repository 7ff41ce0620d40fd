"""Settings of the topology and its links."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, SerializeAsAny, Tag, model_validator

from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.scenario.code import Code
from l2d2c_sim.scenario.fields import (
    AnyCase,
    Count,
    Duration,
    Header,
    Period,
    Positive,
    Probability,
    Rate,
    RateUnit,
    Section,
    Size,
    TimeUnit,
    Whole,
)
from l2d2c_sim.scenario.kinds import Kinds
from l2d2c_sim.scenario.radio import Radio


class Mesh(Section):
    """Every agent is linked to every other."""

    kind: Literal["mesh"] = "mesh"


class Star(Section):
    """Agent 0 is linked to all the others."""

    kind: Literal["star"] = "star"


class Ring(Section):
    """Each agent is linked to the next."""

    kind: Literal["ring"] = "ring"


class Hubs(Section):
    """The lowest ids form a mesh, and the rest are dealt over them."""

    kind: Literal["hubs"] = "hubs"
    hubs: Count | None = None
    hubs_per_leaf: Count = 1


class Grid(Section):
    """Agents in rows and columns, linked to those beside them."""

    kind: Literal["grid"] = "grid"
    columns: Count | None = None


class Sparse(Section):
    """A random graph with `degree` links at each agent."""

    kind: Literal["sparse"] = "sparse"
    degree: Annotated[Count, Field(le=100)] = 4


class SmallWorld(Section):
    """A Watts–Strogatz graph."""

    kind: Literal["small_world"] = "small_world"
    degree: Annotated[Count, Field(le=100)] = 4
    rewire: Probability = 0.1


class ScaleFree(Section):
    """A Barabási–Albert graph."""

    kind: Literal["scale_free"] = "scale_free"
    attach: Annotated[Count, Field(le=50)] = 2


class LinkSettings(Section):
    """What differs from the scenario's default link."""

    latency: Duration | None = None
    bandwidth: Rate | None = None
    loss: Probability | None = None
    packet_loss: Probability | None = None


class Sites(Section):
    """Meshes whose first agents are linked."""

    kind: Literal["sites"] = "sites"
    sizes: Annotated[list[Count], Field(min_length=1)] | None = None
    between: LinkSettings = LinkSettings.model_construct()


class TopologyFile(Section):
    """A topology from a `file`, or from the function that `graph` names."""

    kind: Literal["file"] = "file"
    file: Path | None = None
    graph: Code | None = None
    format: (
        Annotated[Literal["graphml", "gexf", "gml", "json", "edges", "adjlist", "matrix"], AnyCase] | None
    ) = None
    header: Header | None = None
    missing: Annotated[float, Field(strict=True)] | None = None
    latency_unit: TimeUnit | None = None
    bandwidth_unit: RateUnit | None = None
    round_trip: bool = False

    @model_validator(mode="after")
    def _file_or_graph(self) -> Self:
        if self.graph is None and self.file is None:
            raise BadSetting("file", "this is missing.")
        if self.graph is not None and ":" not in self.graph:
            raise BadSetting("graph", "name a function that returns a networkx.Graph, such as mine:load.")
        for key in ("file", "format", "header", "missing") if self.graph else ():
            if getattr(self, key) is not None:
                raise BadSetting(key, "this does not go with `graph`. Remove one of them.")
        return self


Topology = Mesh | Star | Ring | Hubs | Grid | Sparse | SmallWorld | ScaleFree | Sites | TopologyFile
TOPOLOGIES = Kinds("kind", Mesh, Star, Ring, Hubs, Grid, Sparse, SmallWorld, ScaleFree, Sites, TopologyFile)


TRACE_KEYS = ("format", "header", "hold", "time_unit", "latency_unit", "bandwidth_unit", "speed", "names")


class Contacts(Section):
    """When links are up: at random, with the mean times `up` and `down`, or as a `trace` says."""

    up: Period | None = None
    down: Period | None = None
    trace: Path | None = None
    format: Annotated[Literal["one", "ion", "table"], AnyCase] | None = None
    header: Header | None = None
    hold: Period | None = None
    time_unit: TimeUnit | None = None
    latency_unit: TimeUnit | None = None
    bandwidth_unit: RateUnit | None = None
    speed: Positive | None = None
    names: dict[str, Whole] | None = None

    @model_validator(mode="after")
    def _random_or_trace(self) -> Self:
        if self.trace is None and (self.up is None or self.down is None):
            raise ValueError("give both means, as in {up: 20 s, down: 200 s}, or a file: {trace: x.csv}.")
        for key in ("up", "down") if self.trace else TRACE_KEYS:
            if getattr(self, key) is not None:
                raise BadSetting(key, f"this is not for {'a trace' if self.trace else 'random contacts'}.")
        return self


class RateTrace(Section):
    """A rate that changes over time, as a file says."""

    trace: Path
    header: Header | None = None
    time_unit: TimeUnit | None = None
    rate_unit: RateUnit | None = None


Limit = Annotated[
    Annotated[Rate, Tag("steady")] | Annotated[RateTrace, Tag("traced")],
    Discriminator(lambda value: "traced" if isinstance(value, dict | RateTrace) else "steady"),
]


class NodeSettings(Section):
    """The limits of one agent, over all its links."""

    uplink: Limit | None = None
    downlink: Limit | None = None


def _auto_or_nodes(value: Any) -> Any:
    if isinstance(value, str) and value.lower() != "auto":
        raise ValueError("write auto, or a list with the node of each agent.")
    return "auto" if isinstance(value, str) else value


class Network(Section):
    """The keys of `network`."""

    topology: Annotated[SerializeAsAny[Topology], TOPOLOGIES.validator] = Mesh.model_construct()
    placement: Annotated[list[str] | Literal["auto"], BeforeValidator(_auto_or_nodes)] = "auto"
    latency: Duration = 1_000_000
    bandwidth: Rate = 10**9
    forwarding: bool = True
    contacts: Contacts | None = None
    radio: Radio | None = None
    uplink: Limit | None = None
    downlink: Limit | None = None
    per_node: dict[Whole, NodeSettings] = {}
    overhead: Annotated[Size, Field(le=10**9)] = 0
    loss: Probability = 0.0
    query_drop: Probability = 0.0
    transport: Annotated[Literal["tcp", "ideal"], AnyCase] = "tcp"
    packet_loss: Probability = 0.0

    @property
    def moving_key(self) -> str | None:
        """This key makes links come and go. It is None where they are steady."""
        return "network.radio" if self.radio else "network.contacts" if self.contacts else None

    @property
    def moves(self) -> bool:
        return self.moving_key is not None

    @model_validator(mode="after")
    def _radio_makes_the_links(self) -> Self:
        if self.radio and self.contacts:
            raise BadSetting("contacts", "the radio makes the contacts. Remove this, or `radio`.")
        if self.radio and not isinstance(self.topology, Mesh):
            raise BadSetting("topology", "the radio links any two agents that are in range. Remove this.")
        return self

    @model_validator(mode="after")
    def _packets_need_tcp(self) -> Self:
        between = self.topology.between.packet_loss if isinstance(self.topology, Sites) else None
        if self.transport == "ideal" and (self.packet_loss or between):
            key = "packet_loss" if self.packet_loss else "topology.between.packet_loss"
            raise BadSetting(key, "the ideal transport has no packets. Use transport: tcp, or write `loss`.")
        return self

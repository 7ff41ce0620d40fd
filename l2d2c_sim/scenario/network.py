"""Settings of the topology and its links."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny

from l2d2c_sim.scenario.fields import (
    AnyCase,
    Count,
    Duration,
    Probability,
    Rate,
    RateUnit,
    Section,
    Size,
    TimeUnit,
    Whole,
)
from l2d2c_sim.scenario.kinds import Kinds


class Mesh(Section):
    kind: Literal["mesh"] = "mesh"


class Star(Section):
    kind: Literal["star"] = "star"


class Ring(Section):
    kind: Literal["ring"] = "ring"


class Hubs(Section):
    kind: Literal["hubs"] = "hubs"
    hubs: Count | None = None
    hubs_per_leaf: Count = 1


class Grid(Section):
    kind: Literal["grid"] = "grid"
    columns: Count | None = None


class Sparse(Section):
    kind: Literal["sparse"] = "sparse"
    degree: Annotated[Count, Field(le=100)] = 4


class SmallWorld(Section):
    kind: Literal["small_world"] = "small_world"
    degree: Annotated[Count, Field(le=100)] = 4
    rewire: Probability = 0.1


class ScaleFree(Section):
    kind: Literal["scale_free"] = "scale_free"
    attach: Annotated[Count, Field(le=50)] = 2


class LinkSettings(Section):
    latency: Duration | None = None
    bandwidth: Rate | None = None
    loss: Probability | None = None


class Sites(Section):
    kind: Literal["sites"] = "sites"
    sizes: Annotated[list[Count], Field(min_length=1)] | None = None
    between: LinkSettings = LinkSettings.model_construct()


class TopologyFile(Section):
    kind: Literal["file"] = "file"
    file: Path
    format: Annotated[Literal["graphml", "gml", "json", "edges", "matrix"], AnyCase] | None = None
    latency_unit: TimeUnit | None = None
    bandwidth_unit: RateUnit | None = None
    round_trip: bool = False


Topology = Mesh | Star | Ring | Hubs | Grid | Sparse | SmallWorld | ScaleFree | Sites | TopologyFile
TOPOLOGIES = Kinds("kind", Mesh, Star, Ring, Hubs, Grid, Sparse, SmallWorld, ScaleFree, Sites, TopologyFile)


class NodeSettings(Section):
    uplink: Rate | None = None
    downlink: Rate | None = None


def _auto_or_nodes(value: Any) -> Any:
    if isinstance(value, str) and value.lower() != "auto":
        raise ValueError("write auto, or a list with the node of each agent.")
    return "auto" if isinstance(value, str) else value


class Network(Section):
    topology: Annotated[SerializeAsAny[Topology], TOPOLOGIES.validator] = Mesh.model_construct()
    placement: Annotated[list[str] | Literal["auto"], BeforeValidator(_auto_or_nodes)] = "auto"
    latency: Duration = 1_000_000
    bandwidth: Rate = 10**9
    uplink: Rate | None = None
    downlink: Rate | None = None
    per_node: dict[Whole, NodeSettings] = {}
    overhead: Annotated[Size, Field(le=10**9)] = 0
    loss: Probability = 0.0
    query_drop: Probability = 0.0

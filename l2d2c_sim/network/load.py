"""The load that a run put on each link and node, as columns."""

from collections.abc import Sequence
from typing import Any

from l2d2c_sim.core.time import seconds
from l2d2c_sim.network.bandwidth import Link
from l2d2c_sim.network.state import NetworkState


def link_load(network: NetworkState) -> dict[str, list[Any]]:
    """Give a row for each direction of each link. A mesh's unused links are left out."""
    layout, ordered = network.layout, list[Link]()
    for source, used in enumerate(network.links):
        listed = layout.links[source] if layout.links else {}
        for target in sorted({*used, *listed}):
            ordered.append(used.get(target) or Link(source, target, listed[target], listed[target]))
    specs = [layout.spec(link.source, link.target) for link in ordered]
    return {
        "source": [link.source for link in ordered],
        "target": [link.target for link in ordered],
        "latency_s": [seconds(spec.latency) for spec in specs],
        "bandwidth_bit_s": [spec.bandwidth for spec in specs],
        "messages": [link.messages for link in ordered],
        "bytes": [link.control_bytes + link.mask_bytes for link in ordered],
        "control_bytes": [link.control_bytes for link in ordered],
        "mask_bytes": [link.mask_bytes for link in ordered],
    }


def node_load(network: NetworkState, hubs: Sequence[int]) -> dict[str, list[Any]]:
    """A message counts once at each node that sent, forwarded or received it."""
    layout = network.layout
    nodes = range(layout.nodes)
    control, masks = network.meter.totals()
    hub_homes = {layout.homes[hub] for hub in hubs}
    positions = [layout.positions.get(node, (None, None)) for node in nodes]
    return {
        "node": list(nodes),
        "id": [layout.name(node) for node in nodes],
        "name": [layout.labels.get(node) or layout.name(node) for node in nodes],
        "agents": [layout.residents.get(node, []) for node in nodes],
        "hub": [node in hub_homes for node in nodes],
        "longitude": [position[0] for position in positions],
        "latitude": [position[1] for position in positions],
        "bytes": [sum(pair) for pair in zip(control, masks, strict=True)],
        "control_bytes": control,
        "mask_bytes": masks,
    }

"""What is allowed, and would silently stop sharing or mean less than it seems to."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median
from typing import Any

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.time import SECOND, seconds
from l2d2c_sim.formats.contacts import DEFAULT_HOLD
from l2d2c_sim.network import tcp
from l2d2c_sim.network.bandwidth import Route
from l2d2c_sim.network.faults.schedule import CHURN
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.plan.plan import Plan, strategy_of
from l2d2c_sim.scenario.network import Network
from l2d2c_sim.scenario.plugins import class_of
from l2d2c_sim.scenario.protocols import HubSettings, QuerySettings, TransferSettings

# Routes are tried between all agents up to this many, and between a seeded sample of more.
SAMPLED_AGENTS = 32
SAMPLED_TRANSFERS = 15  # of a mask over a route that loses packets
MANY_LATE = 0.1  # of the replies


def find_warnings(plan: Plan) -> list[str]:
    asking = [
        settings
        for kind, settings in plan.protocols.values()
        if kind.uses_discovery and isinstance(settings, QuerySettings) and kind.count_messages(plan, settings)
    ]
    of_protocols = (
        each for kind, settings in plan.protocols.values() for each in kind.warnings(plan, settings)
    )
    return list(
        dict.fromkeys(
            [
                *_unconnected(plan),
                *_without_contacts(plan),
                *(each for settings in asking for each in _query_warnings(plan, settings)),
                *of_protocols,
                *_without_effect(plan),
                *_idle_link_defaults(plan),
                *plan.learner_warnings,
            ]
        )
    )


def _query_warnings(plan: Plan, protocol: Any) -> Iterator[str]:
    """Warn for a protocol that asks through its discovery, waits for replies, and then fetches masks."""
    agents = range(plan.scenario.agents.count)
    asks_neighbours = plan.layout.routers and strategy_of(protocol).asks_neighbours and len(agents) > 1
    if asks_neighbours and (alone := [agent for agent in agents if not plan.layout.neighbours(agent)]):
        yield f"No other agent is one link away from {_some(alone)}, whose queries reach nobody."
    yield from _timing(plan, protocol)
    network, turn = plan.scenario.network, (len(agents) - 1) * (getattr(protocol, "probe_interval", 0) or 0)
    typical = network.contacts and (network.contacts.up or network.contacts.hold)
    if network.moves and turn > (typical or DEFAULT_HOLD):
        yield (
            f"With this probe_interval an offline peer is probed only every {seconds(turn):,.0f} s or so, "
            "and contacts may pass unnoticed. Leave it out, and each query has probes of its own."
        )


def _without_effect(plan: Plan) -> Iterator[str]:
    """Name the keys of other sections that no agent's protocol reads."""
    scenario, name = plan.scenario, plan.protocol_name
    if scenario.network.query_drop and not plan.has_queries:
        yield f"network.query_drop changes nothing, because {name} makes no queries."
    protocols = {agent: class_of(scenario.protocol_of(agent)) for agent in scenario.curriculum.per_agent}
    if keys := [
        f"curriculum.per_agent.{agent}" for agent, kind in protocols.items() if agent and kind.one_curriculum
    ]:
        yield f"Under {name} every agent follows agent 0's curriculum, so it ignores: {', '.join(keys)}."
    if plan.uses_hubs and (
        idle := [hub for hub in plan.hubs if not isinstance(scenario.protocol_of(hub), HubSettings)]
    ):
        yield f"Hubs that do not run hub discovery themselves keep no directory: {_some(idle)}."
    if plan.adversaries and not any(
        isinstance(each, TransferSettings) for _, each in plan.protocols.values()
    ):
        yield f"The adversaries have no masks to forge, because {name} sends none."


def late_faults(plan: Plan) -> list[str]:
    """Only `check` needs this forecast, since a run's summary knows which faults never fired."""
    end = f"the run's end at about {seconds(plan.duration):,.0f} s"
    late = [index for index, fault in enumerate(plan.scenario.faults) if (fault.at or 0) > plan.duration]
    sentences = [f"Fault {index} comes after {end}." for index in late]
    if rows := sum(change.cause == CHURN and change.time > plan.duration for change in plan.schedule.changes):
        sentences.append(f"{rows:,} of the trace's rows come after {end}.")
    return sentences


def _unconnected(plan: Plan) -> Iterator[str]:
    layout = plan.layout.topology
    if layout.routers:
        reached = layout.connected_agents(0)
        if apart := [agent for agent in range(len(layout.homes)) if agent not in reached]:
            yield f"Not all agents can reach each other: {_some(apart)} cannot reach agent 0."


def _without_contacts(plan: Plan) -> Iterator[str]:
    if (key := plan.scenario.network.moving_key) and plan.layout.without_server:
        server = plan.scenario.agents.count
        yield (
            f"The server's links do not come and go, so {key} does not hinder its messages. "
            f"Only a trace can move them, with one of its names for the server: names: {{NAME: {server}}}."
        )
    elif plan.contact_trace.windows:
        agents = range(plan.scenario.agents.count)
        if alone := [agent for agent in agents if not plan.layout.neighbours(agent)]:
            yield f"The trace has no contact for {_some(alone)}, which can reach nobody."


def _timing(plan: Plan, protocol: Any) -> Iterator[str]:
    scenario = plan.scenario
    network = NetworkState(plan.layout, scenario.network, scenario.seed, plan.limits)
    drawn = islice(Draws(scenario.seed, "warnings").shuffled(scenario.agents.count), SAMPLED_AGENTS)
    sample = sorted({*drawn, *islice(scenario.network.per_node, SAMPLED_AGENTS)})
    slowest_reply = slowest_mask = lossiest = (0.0, 0, 0)
    is_tcp, size = scenario.network.transport == "tcp", plan.mask_bytes + scenario.network.overhead
    transfers: dict[tuple[float, ...], float] = {}  # most routes are alike
    for agent in sample:
        place = plan.place(agent)
        near = plan.layout.neighbours(agent) if strategy_of(protocol).asks_neighbours else None
        providers = sample if near is None else near[:SAMPLED_AGENTS]
        asked = place.own_hubs[:1] or providers
        for peer in {*asked, *providers} - {agent}:
            there, back = network.route(agent, peer), network.route(peer, agent)
            if there and back:
                round_trip = there.latency + back.latency
                if (alike := back.figures) not in transfers:
                    transfers[alike] = _transfer_time(back, size, is_tcp)
                slowest_mask = max(slowest_mask, (there.latency + transfers[alike], agent, peer))
                slowest_reply = max(slowest_reply, (round_trip * (peer in asked), agent, peer))
                if is_tcp and peer in asked and 2 * round_trip + tcp.TIMEOUT_MARGIN >= protocol.reply_window:
                    lossiest = max(
                        lossiest, (1 - (1 - there.packet_loss) * (1 - back.packet_loss), agent, peer)
                    )
    time, agent, peer = slowest_reply
    if time >= protocol.reply_window:
        yield (
            f"A round trip from agent {agent} to agent {peer} takes {seconds(time):.3g} s, and "
            f"reply_window is {seconds(protocol.reply_window):g} s. Such replies are late, so the agent "
            "cannot weigh them against each other."
        )
    elif is_tcp and 3 * time >= protocol.reply_window and not _keeps_connections(plan, protocol):
        yield (
            f"On new connections a query from agent {agent} to agent {peer} and its reply take three round "
            f"trips, {seconds(3 * time):.3g} s, and reply_window is {seconds(protocol.reply_window):g} s. A "
            f"connection closes after {seconds(tcp.IDLE_CLOSE):g} s of silence, so such replies can be late."
        )
    share, agent, peer = lossiest
    if share >= MANY_LATE:
        yield (
            f"{share:.0%} of the replies from agent {peer} to agent {agent} wait for a lost packet, "
            f"and so miss the reply_window of {seconds(protocol.reply_window):g} s."
        )
    time, agent, peer = slowest_mask
    if time == math.inf:
        yield f"No mask gets from agent {peer} to agent {agent}, because almost every packet is lost."
    elif time > protocol.transfer_timeout:
        yield (
            f"A mask from agent {peer} to agent {agent} takes {seconds(time):,.1f} s even alone, and "
            f"transfer_timeout is {seconds(protocol.transfer_timeout):g} s. Requests expire first."
        )


def _keeps_connections(plan: Plan, protocol: Any) -> bool:
    """Say whether agents ask the same peers so often that only their first queries need connections."""
    scenario, strategy = plan.scenario, strategy_of(protocol)
    messages = class_of(protocol).count_messages(plan, protocol) * (1 - scenario.network.query_drop)
    connected_time = plan.iterations * scenario.agents.iteration_time * plan.reach(protocol)
    return bool(strategy.asks_all or strategy.asks_neighbours) and connected_time < messages * tcp.IDLE_CLOSE


def _transfer_time(route: Route, size: int, is_tcp: bool) -> float:
    """Time a message that has the route to itself. Under TCP, take the median on a new connection."""
    if not is_tcp:
        return route.latency + 8 * size * SECOND / route.bandwidth
    luck = tcp.uniforms(Draws(0, "warnings"))
    tries = SAMPLED_TRANSFERS if route.packet_loss or route.packet_loss_back else 1
    return median(tcp.time_when_new(route, size + tcp.GREETING_BYTES, luck) for _ in range(tries))


def _idle_link_defaults(plan: Plan) -> Iterator[str]:
    layout = plan.layout
    if plan.scenario.network.transport == "ideal" and layout.routers:
        specs = (spec for targets in layout.links or () for spec in targets.values())
        if any(layout.packet_losses.values()) or any(spec.packet_loss for spec in specs):
            yield "The topology's packet_loss changes nothing, because the ideal transport has no packets."
    for name, default in layout.default_link._asdict().items():
        setting = Network.model_fields.get(name)
        if layout.routers and layout.link_count and setting and default != setting.default:
            specs = (spec for targets in layout.links or () for spec in targets.values())
            if all(getattr(spec, name) != default for spec in specs):
                yield f"network.{name} applies to no link between nodes, because the file gives each its own."


def _some(agents: Sequence[int]) -> str:
    listed = ", ".join(map(str, agents[:8])) + (f" and {len(agents) - 8:,} more" if len(agents) > 8 else "")
    return f"agent{'s' * (len(agents) > 1)} {listed}"

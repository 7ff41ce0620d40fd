"""What a live run cannot honour. Most of it is because a sender knows only its own traffic."""

from collections.abc import Iterator

from l2d2c_sim.agent.wire import field_types
from l2d2c_sim.core.errors import BadInput, BadSetting
from l2d2c_sim.core.imports import is_in_memory
from l2d2c_sim.core.jobs import Attachment
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.core.wording import readable_seconds
from l2d2c_sim.network.bandwidth import Channel, Link, Route
from l2d2c_sim.network.faults.schedule import CHURN
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.plan.plan import Plan, strategy_of
from l2d2c_sim.plan.timeline import Timeline
from l2d2c_sim.scenario.loading import code_references
from l2d2c_sim.scenario.protocols import MembershipSettings
from l2d2c_sim.scenario.units import format_rate

MAX_AGENTS = 200
MAX_SPEED = 1000

# Senders may ignore each other on a channel that a mask crosses in this part of an iteration.
NEGLIGIBLE = 0.01

_REROUTING = ("crash", "leave", "link_down", "partition")


def not_emulated(plan: Plan) -> list[str]:
    """The scenario's settings that a real network takes no notice of."""
    scenario, network = plan.scenario, plan.scenario.network
    emulated = "latency bandwidth uplink downlink per_node loss query_drop transport packet_loss"
    emulated += " contacts radio forwarding"
    fields = type(network).model_fields
    keys = [f"network.{name}" for name in emulated.split() if getattr(network, name) != fields[name].default]
    keys += ["network.topology's links"] * (network.topology.kind != "mesh")
    keys += ["protocol.bootstrap"] * bool(scenario.protocol_keys(MembershipSettings).bootstrap)
    return keys + [name for name in ("faults", "churn") if getattr(scenario, name)]


def check_hostable(plan: Plan) -> None:
    """What no live agent can do, whether its network is emulated or real."""
    scenario = plan.scenario
    has_attachments = any(Attachment in field_types(kind) for kind in plan.message_kinds)
    if has_attachments or not all(protocol.runs_live for protocol, _ in plan.protocols.values()):
        key = "learner.kind" if scenario.is_brought(scenario.protocol) else "protocol.kind"
        raise BadSetting(key, f"{plan.protocol_name} runs only in simulation. Use --backend sim.")
    if scenario.expect.liveness:
        problem = "only a simulation sees all agents at once, which this needs. Write expect.liveness=null."
        raise BadSetting("expect.liveness", problem)
    if scenario.expect.fingerprint:
        problem = "a live run never repeats, so none can be pinned. Write expect.fingerprint=null."
        raise BadSetting("expect.fingerprint", problem)
    if scenario.record.tensorboard:
        problem = "live agents' figures are gathered only after the run. Write record.tensorboard=false."
        raise BadSetting("record.tensorboard", problem)


def check_feasible(plan: Plan, speed: float) -> None:
    scenario = plan.scenario
    check_hostable(plan)
    for reference in filter(is_in_memory, code_references(scenario)):
        name = reference.rpartition(":")[2]
        raise BadInput(f"--backend live: the agents' processes cannot import {name}. Put it in a file.")
    if not 0 < speed <= MAX_SPEED:
        raise BadInput(f"--speed: write a number above 0 and at most {MAX_SPEED}, not {speed:g}.")
    if scenario.agents.count > MAX_AGENTS:
        problem = f"a live run starts a process for each, and at most {MAX_AGENTS}. Use --backend sim."
        raise BadSetting("agents.count", problem)
    for index, fault in enumerate(scenario.faults):
        if fault.drop and fault.drop.sender is None:
            problem = "a live sender counts only its own messages. Name one with `from`."
            raise BadSetting(f"faults.{index}.drop", problem)
    _check_moving_routes(plan)
    timeline = Timeline(plan, contacts=False)  # any of the contacts may come together
    rerouting = (c.time for c in plan.schedule.changes if c.verb in _REROUTING and c.cause != CHURN)
    for time in dict.fromkeys([-1, *rerouting, *plan.schedule.joins.values()]):
        timeline.advance(time, lambda *_: None)
        _check_sharing(plan, timeline.network)


def _routes(plan: Plan, network: NetworkState) -> Iterator[tuple[int, int, Route]]:
    agents = range(plan.scenario.hosts)
    for sender in (agent for agent in agents if network.up[agent]):
        strategy = strategy_of(plan.scenario.protocol_of(sender))
        near = plan.layout.neighbours(sender) if strategy and strategy.asks_neighbours else None
        for receiver in agents if near is None else near:
            if receiver != sender and (route := network.route(sender, receiver)):
                yield sender, receiver, route


def _enough(plan: Plan) -> float:
    """The rate from which a channel's senders may ignore each other."""
    return 8 * plan.mask_bytes * SECOND / (NEGLIGIBLE * plan.scenario.agents.iteration_time)


def _check_moving_routes(plan: Plan) -> None:
    """As contacts come and go, anybody's messages may be forwarded over any channel."""
    network, layout = plan.scenario.network, plan.layout
    if not (network.moving_key and network.forwarding and plan.scenario.hosts > 2):
        return
    specs = [spec for targets in layout.links or () for spec in targets.values()] or [layout.default_link]
    limits = [*plan.limits.uplinks.values(), *plan.limits.downlinks.values()]
    rates = [rate if isinstance(rate, int) else rate.cycle.lowest for rate in limits]
    if min(rates + [spec.bandwidth for spec in specs]) < _enough(plan):
        raise BadSetting(
            network.moving_key,
            "--backend live cannot emulate forwarding over slow links that move, since each sender knows "
            "only its own traffic. Use --backend sim, write network.forwarding: false, or raise every link, "
            f"uplink and downlink to {format_rate(_in_megabits(_enough(plan)))}.",
        )


def _check_sharing(plan: Plan, network: NetworkState) -> None:
    enough = _enough(plan)
    users: dict[Channel, dict[int, float]] = {}  # the most that each sender can put on it
    uplinks = {
        agent: rate if isinstance(rate, int) else rate.cycle.peak
        for agent, rate in plan.limits.uplinks.items()
    }
    examples: dict[Channel, tuple[int, int, Route]] = {}
    for sender, receiver, route in _routes(plan, network):
        for channel in (channel for channel in route.channels if _lowest(channel) < enough):
            users.setdefault(channel, {})[sender] = min(channel.bandwidth, uplinks.get(sender) or enough)
            examples.setdefault(channel, (sender, receiver, route))
    for channel, senders in users.items():
        if channel.trace and len(senders) > 1 and sum(senders.values()) > _lowest(channel):
            name = _name(plan, network, channel, *examples[channel])
            raise BadInput(
                f"--backend live cannot emulate the rate trace of {name}: {len(senders)} senders share it, "
                "and each knows only its own traffic. Use --backend sim."
            )
        if sum(senders.values()) > channel.bandwidth:
            crossing = readable_seconds(8 * plan.mask_bytes / channel.bandwidth)
            raise BadInput(
                f"--backend live cannot emulate {_name(plan, network, channel, *examples[channel])}: "
                f"{len(senders)} senders share its {format_rate(channel.bandwidth)}, over which a mask takes "
                f"{crossing}, and each knows only its own traffic. Use --backend sim, or raise it to "
                f"{format_rate(_in_megabits(enough))}."
            )


def _lowest(channel: Channel) -> float:
    return channel.trace.cycle.lowest if channel.trace else channel.bandwidth


def _in_megabits(rate: float) -> int:
    return -int(-rate // 10**6) * 10**6


def _name(
    plan: Plan, network: NetworkState, channel: Channel, sender: int, receiver: int, route: Route
) -> str:
    if isinstance(channel, Link):
        return f"the link {plan.layout.name(channel.source)} – {plan.layout.name(channel.target)}"
    relays = [] if plan.layout.routers else [link.source for link in route.links[1:]]
    is_uplink = route.channels.index(channel) < route.channels.index(route.links[0])
    # An agent's own limits stand at the two ends of its shortest routes.
    for agent in relays:
        own = network.route(agent, receiver) if is_uplink else network.route(sender, agent)
        if own and own.channels[0 if is_uplink else -1] is channel:
            return f"the {'uplink' if is_uplink else 'downlink'} of agent {agent}, which forwards for others"
    return f"the uplink of agent {sender}" if is_uplink else f"the downlink of agent {receiver}"

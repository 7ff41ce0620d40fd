"""One agent on a machine of its own, on a real network."""

import asyncio
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from l2d2c_sim.agent.membership import Membership
from l2d2c_sim.core.errors import BadInput
from l2d2c_sim.core.files import not_a_link
from l2d2c_sim.learning.devices import with_device
from l2d2c_sim.learning.learner import Learner, make_learner
from l2d2c_sim.live.addresses import Address, listen_on
from l2d2c_sim.live.clock import Clock, Pace
from l2d2c_sim.live.endpoint import Setup
from l2d2c_sim.live.host import Host, own_device, warm_up
from l2d2c_sim.live.journal import JOURNAL, Began, Drained
from l2d2c_sim.live.limits import limits_for
from l2d2c_sim.live.store import Store
from l2d2c_sim.live.tls import Tls
from l2d2c_sim.plan.plan import Plan, Roster
from l2d2c_sim.results.store.folder import holds_anything, locked
from l2d2c_sim.results.store.saved_scenario import SCENARIO, first_difference, save_scenario, scenario_in
from l2d2c_sim.scenario.schema import Scenario

_POLL_S = 0.01


@dataclass(frozen=True)
class AgentOptions:
    """The options of `l2d2c-sim agent`."""

    agent: int
    folder: Path
    listen: Address
    advertise: Address | None
    peers: Mapping[int, Address]
    tls: Tls | None
    insecure: bool
    start_at: int | None  # nanoseconds since 1970
    linger: int | None  # None: until it is stopped
    paced: bool
    device: str


def run_agent(plan: Plan, options: AgentOptions) -> int:
    """Gives the iterations that the agent has trained in all its lives."""
    check_exposure(options)
    with listen_on(options.listen) as listener:
        bound = options.listen._replace(port=listener.getsockname()[1])
        learner = make_learner(plan.scenario, own_device(plan.scenario, options.device))
        _check_folder(options.folder)
        with locked(options.folder):
            _keep_scenario(with_device(plan.scenario, learner.device), options.folder)
            store = Store(options.folder, learner, durable=True)
            lives = [entry for _, entry in store.past if isinstance(entry, Began)]
            if lives and lives[0].agent != options.agent:
                raise BadInput(f"{options.folder}: this is agent {lives[0].agent}'s. Use another --out.")
            if any(isinstance(entry, Drained) and entry.is_empty for _, entry in store.past):
                problem = "this agent's battery is empty, and a restart does not recharge it"
                raise BadInput(f"{options.folder}: {problem}. Use another --out.")
            warm_up(plan, learner)
            setup = Setup(
                options.agent,
                incarnation=len(lives),
                listener=listener,
                address=options.advertise or bound,
                peers={peer: address for peer, address in options.peers.items() if peer != options.agent},
                limits=limits_for(plan),
                tls=options.tls,
                loopback_only=not (options.tls or options.insecure),
            )
            sys.setswitchinterval(0.001)  # how long training can keep a reply waiting for the interpreter
            life = _Life(plan, options, setup, lives[0].epoch if lives else options.start_at)
            asyncio.run(life.live(learner, store, bound))
    if life.ended_by == signal.SIGINT:
        raise KeyboardInterrupt
    return life.iterations


class _Life:
    def __init__(self, plan: Plan, options: AgentOptions, setup: Setup, epoch: int | None) -> None:
        self.ended_by: int | None = None
        self.iterations = 0
        self._plan, self._options, self._setup = plan, options, setup
        self._epoch = time.time_ns() if epoch is None else epoch
        self._over, self._is_depleted = asyncio.Event(), False

    async def live(self, learner: Learner, store: Store, bound: Address) -> None:
        now = time.time_ns() - self._epoch
        if store.past:  # the calendar clock may have been set back
            now = max(now, store.past[-1][0])
        clock = Clock(Pace(time.monotonic_ns() - now))
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, self._stop, number)
        self._say(f"listens on {bound}" + (f", and starts in {-now / 1e9:,.0f} s" if now < 0 else ""))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._over.wait(), max(0, -now / 1e9))
        if not self._over.is_set():
            host = Host(self._plan, learner, self._setup, store, clock)
            await clock.supervise(self._serve(host, clock))

    async def _serve(self, host: Host, clock: Clock) -> None:
        host.paced = self._options.paced
        host.after_iteration = lambda: self._linger_if_finished(host, clock)
        host.after_depletion = self._stop_depleted
        host.start(Membership(self._setup.agent, Roster(), list(self._setup.peers)), self._epoch)
        host.after_iteration()
        if until := self._plan.scenario.until:
            clock.at(until, self._over.set)
        await self._over.wait()
        host.leave(clock.now())
        deadline = time.monotonic() + self._setup.limits.connect
        while not (host.is_idle or self._is_depleted) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        await host.close()

    def _linger_if_finished(self, host: Host, clock: Clock) -> None:
        self.iterations = host.iteration
        if host.iteration == self._plan.timetable.iterations:
            self._say("has finished its curriculum, and goes on serving its masks")
            if self._options.linger is not None:
                clock.at(clock.now() + self._options.linger, self._over.set)

    def _stop_depleted(self) -> None:
        self._say("is depleted: its battery is empty")
        self._is_depleted = True
        self._over.set()

    def _stop(self, number: int) -> None:
        self.ended_by = number
        self._over.set()

    def _say(self, news: str) -> None:
        print(f"agent {self._setup.agent} {news}", file=sys.stderr, flush=True)


def check_exposure(options: AgentOptions) -> None:
    reached = options.advertise or options.listen
    if reached.is_wildcard or (options.advertise and not reached.is_callable):
        raise BadInput(f"peers cannot connect to {reached}. Say where they can, with --advertise HOST:PORT.")
    if options.tls or options.insecure:
        return
    named = {"--listen": options.listen, "--advertise": reached}
    named |= {f"--peers: agent {peer} at": address for peer, address in options.peers.items()}
    for place, address in named.items():
        if not address.is_loopback:
            raise BadInput(
                f"{place} {address}: an address beyond loopback needs mutual TLS. Give --cert, --key and "
                "--ca, or --insecure if everyone on that network may read and forge the agents' messages."
            )


def _check_folder(folder: Path) -> None:
    if holds_anything(folder) and not (folder / JOURNAL).is_file():
        raise BadInput(f"{folder}: the folder is not empty, and is no agent's. Use another --out.")
    for path in folder.rglob("*"):
        not_a_link(path)


def _keep_scenario(scenario: Scenario, folder: Path) -> None:
    """Save the scenario for `merge`. An agent that comes back must bring the same one."""
    (folder / JOURNAL).touch()
    path = folder / SCENARIO
    if not path.is_file() or not (folder / JOURNAL).stat().st_size:
        save_scenario(folder, scenario)
    elif problem := first_difference(scenario_in(folder), scenario):
        raise BadInput(
            f"{folder}: this agent began with another scenario than it has now: {problem}. "
            f"Run {path}, or use another --out."
        )

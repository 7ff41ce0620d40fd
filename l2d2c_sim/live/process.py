"""One life of one agent in a live run, and what it says to the supervisor that forked it."""

import asyncio
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from l2d2c_sim.agent.standing import first_membership
from l2d2c_sim.core.errors import RunFailed
from l2d2c_sim.core.files import lack_of_room
from l2d2c_sim.learning.learner import Learner
from l2d2c_sim.live.clock import Clock, Pace
from l2d2c_sim.live.emulation import EmulatedHost
from l2d2c_sim.live.endpoint import Setup
from l2d2c_sim.live.journal import Began
from l2d2c_sim.live.store import Store
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.timeline import Timeline

_POLL_S = 0.01


@dataclass(frozen=True)
class AgentProcess:
    """What a forked process needs to run one life of an agent."""

    plan: Plan
    setup: Setup
    folder: Path
    timeline: Timeline
    forgot: int  # the latest incarnation that was to begin without masks; it may never have begun
    pipe: Connection

    def live(self, make_learner: Callable[[], Learner], pace: Pace | None) -> None:
        """A founder gets no pace until all are ready."""
        try:
            learner = make_learner()
            store = Store(self.folder, learner, durable=False)
            asyncio.run(self._serve(learner, store, pace))
        except (EOFError, ConnectionError):  # the supervisor is gone
            pass
        except Exception as error:
            self._fail(error)

    async def _serve(self, learner: Learner, store: Store, pace: Pace | None) -> None:
        if pace is None:
            self.pipe.send(("ready",))
            pace = self.pipe.recv()
        clock, agent = Clock(pace), self.setup.agent
        host = EmulatedHost(self.plan, learner, self.setup, store, clock, self.timeline)
        host.after_iteration = lambda: self.pipe.send(("trained", host.iteration))
        host.after_depletion = self._die
        host.bill = lambda *bill: self.pipe.send(("bill", *bill))
        try:
            while clock.now() < 0:
                await asyncio.sleep(0.001)
            lived = max((e.incarnation for _, e in store.past if isinstance(e, Began)), default=-1)
            members = first_membership(self.plan, agent, self.timeline.via.get(agent, ()))
            host.start(members, amnesia=self.forgot > lived)
            host.after_iteration()
            clock.spawn(self._exit_after_leaving(host))
            await clock.supervise(self._obey(host))
        except (EOFError, ConnectionError):
            pass
        except Exception as error:
            self._fail(error)
        os._exit(0)  # without waiting for a job on its thread

    async def _obey(self, host: EmulatedHost) -> None:
        readable = asyncio.Event()
        asyncio.get_running_loop().add_reader(self.pipe.fileno(), readable.set)
        while await readable.wait():
            readable.clear()
            while self.pipe.poll():
                match self.pipe.recv():
                    case None:
                        await host.close()
                        return
                    case ("depleted", peer):
                        host.peer_depleted(peer)
                    case ("pay", sent, received):
                        host.pay(sent, received)
                    case _:
                        host.wind_down()
                        self.pipe.send(("state", host.is_idle, host.endpoint.activity))

    def _die(self) -> None:
        self.pipe.send(("depleted",))
        os._exit(0)

    async def _exit_after_leaving(self, host: EmulatedHost) -> None:
        await host.has_left.wait()
        while not host.is_idle:
            await asyncio.sleep(_POLL_S)
        await host.close()
        os._exit(0)

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, OSError | RunFailed):
            traceback.print_exception(error)
        cause = str(error) if isinstance(error, RunFailed) else f"{type(error).__name__}: {error}"
        if words := lack_of_room(error):
            cause = f"{self.folder}: there is no room to write ({words}). TMPDIR chooses another place."
        self.pipe.send(("failed", cause))

"""The network of a simulation, with chosen messages instead of agents. It is ideal unless told otherwise."""

import pytest
import small

from l2d2c_sim.agent.energy import Ledger
from l2d2c_sim.agent.wire import frame
from l2d2c_sim.core.jobs import Handle, Mask
from l2d2c_sim.core.time import SECOND
from l2d2c_sim.core.version import RUN_FORMAT
from l2d2c_sim.learning.codec import MaskCodec
from l2d2c_sim.learning.learner import make_learner
from l2d2c_sim.network.state import NetworkState
from l2d2c_sim.plugins import MR, MTR
from l2d2c_sim.results.store.message_log import MessageLog
from l2d2c_sim.results.store.run import RunData
from l2d2c_sim.results.store.tables import TableStore
from l2d2c_sim.sim.clock import SimClock
from l2d2c_sim.sim.transport import Transport

MASK, PACKET = MTR(0, 0, Mask(Handle(0, 0), 0.5, 0.5)), MR(0, 0)
MASK_SIZE, PACKET_SIZE = (
    len(frame(MTR(0, 0, Mask(Handle(0, 0), 0.5, bytes(small.MASK_BYTES))))),
    len(frame(PACKET)),
)
A_MASK_A_SECOND = f"{8 * MASK_SIZE} bit/s"
LINE = {"kind": "grid", "columns": 100}


class Wires:
    def __init__(self, agents=5, **network):
        plan = small.plan({f"network.{key}": value for key, value in network.items()}, agents=agents)
        self.clock, self._store = SimClock(), TableStore(None, "scripted")
        self.network = NetworkState(plan.layout, plan.scenario.network, 1)
        self._log = MessageLog(self._store, plan.message_kinds, SECOND, keep_rows=True, slow_after=SECOND)
        codec = MaskCodec(make_learner(plan.scenario, "cpu"))
        self.transport = Transport(
            plan, self.clock, self.network, self._log, self, codec, Ledger(plan, print)
        )

    def deliver(self, sender, receiver, message, has_masks=False):
        """The log has it."""

    refuse = transferred = deliver

    def at(self, time_s, action):
        self.clock.after(round(time_s * SECOND), lambda _: action())

    def send(self, message, sender, *receivers, at=0):
        self.at(at, lambda: self.transport.send(sender, message, receivers))
        return self

    def abort_broken(self):
        self.transport.carrier.abort_broken(self.clock.now)

    def messages(self):
        self.clock.run()
        self._log.finish()
        table = RunData({"learner": "scripted", "format": RUN_FORMAT}, None, self._store.close()).messages
        return table.sort_values(["sent_s", "sender", "receiver"], ignore_index=True)

    def arrivals(self):
        return pytest.approx(self.messages()["arrived_s"].tolist(), abs=1e-8)

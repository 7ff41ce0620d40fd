"""A live agent's memory, and how quickly it answers queries on loopback while it trains without a pause."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import cost_of, verdicts

from l2d2c_sim.agent.wire import frame
from l2d2c_sim.live.journal import Learned
from l2d2c_sim.plan.plan import make_plan
from l2d2c_sim.plugins import IDQ, QR
from l2d2c_sim.scenario.loading import read_layers

sys.path.append(str(Path(__file__).parents[1]))
from agents import AgentProcess, eventually
from socket_peer import Peer, next_of

cost_of("quick --quiet")  # fills the compile cache
with tempfile.TemporaryDirectory() as scratch:
    path = Path(scratch) / "s.yaml"
    path.write_text("extends: drop0\ncurriculum: {slots: 2000}\nprotocol: {queries_per_slot: 0}")
    with (
        AgentProcess(path.parent, 0, "--unpaced") as agent,
        Peer(make_plan(read_layers(path)), 1, agent.port) as peer,
    ):
        eventually(lambda: len(agent.entries(Learned)) > 200)
        asking, answers, waits = peer.call(), None, []
        for query in range(1000):
            began = time.perf_counter()
            asking.sendall(frame(IDQ(0, query, 0, 0.0)))
            answers = answers or peer.answer()
            assert next_of(QR, answers).query == query
            waits.append(time.perf_counter() - began)
            time.sleep(0.01)
        peak, trained = agent.megabytes("VmHWM"), len(agent.entries(Learned))
median, p95 = np.percentile(waits, [50, 95]) * 1000
print(f"mask_ppo (fused), {trained:,} iterations; an answer takes {median:.2f} ms at the median")
sys.exit(verdicts(("p95 answer, ms (the reply window is 200)", p95, "<=", 50), ("peak MB", peak, "<=", 300)))

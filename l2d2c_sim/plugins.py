"""All that a user's protocol, discovery strategy or learner is built from. See docs/plugins.md."""

import l2d2c_sim.seam as seam
from l2d2c_sim.core.jobs import Score
from l2d2c_sim.methods.averaging.fedavg import FedAvg
from l2d2c_sim.methods.averaging.gossip import GossipAveraging
from l2d2c_sim.methods.l2d2c.messages import IDQ, MR, MTR, NOMASK, QR
from l2d2c_sim.methods.l2d2c.protocol import L2D2C, Offer
from l2d2c_sim.methods.mosaic.protocol import Mosaic
from l2d2c_sim.methods.relay.protocol import Relay
from l2d2c_sim.results.checks.own_invariants import Invariant
from l2d2c_sim.seam import *  # noqa: F403

__all__ = ["IDQ", "L2D2C", "MR", "MTR", "NOMASK", "QR", "FedAvg", "GossipAveraging", "Mosaic", "Offer"]
__all__ += ["Invariant", "Relay", "Score"]
__all__ += seam.__all__

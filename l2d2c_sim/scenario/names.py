"""The table of names: all that the rest of the package knows of the built-in methods.

A class is imported only when a scenario names it, in the same way as a user's `module:Class`.
"""

from typing import Any

from l2d2c_sim.scenario.plugins import Role

# A protocol that a learner brings is named by this and the learner's name.
BROUGHT = "the learner "


class _ProtocolRole(Role):
    def find(self, name: str) -> Any:
        brought = name.startswith(BROUGHT) and LEARNER.find(name.removeprefix(BROUGHT)).protocol
        return brought or super().find(name)


PROTOCOL = _ProtocolRole(
    "kind",
    "l2d2c_sim.agent.protocol:Protocol",
    "l2d2c_sim.protocols",
    {
        "l2d2c": "l2d2c_sim.methods.l2d2c.protocol:L2D2C",
        "relay": "l2d2c_sim.methods.relay.protocol:Relay",
        "mosaic": "l2d2c_sim.methods.mosaic.protocol:Mosaic",
        "fedavg": "l2d2c_sim.methods.averaging.fedavg:FedAvg",
        "gossip_averaging": "l2d2c_sim.methods.averaging.gossip:GossipAveraging",
    },
)

DISCOVERY = Role(
    "discovery",
    "l2d2c_sim.agent.discovery:Discovery",
    "l2d2c_sim.discovery",
    {
        "broadcast": "l2d2c_sim.agent.discovery:Broadcast",
        "neighbours": "l2d2c_sim.agent.discovery:Neighbours",
        "gossip": "l2d2c_sim.agent.discovery:Gossip",
        "hub": "l2d2c_sim.agent.hubs:HubDiscovery",
    },
)

BEHAVIOUR = Role(
    "behaviour",
    "l2d2c_sim.agent.behaviour:Behaviour",
    "l2d2c_sim.behaviours",
    {
        "inflate": "l2d2c_sim.methods.adversaries.behaviours:Inflate",
        "sabotage": "l2d2c_sim.methods.adversaries.behaviours:Sabotage",
        "withhold": "l2d2c_sim.methods.adversaries.behaviours:Withhold",
    },
)

LEARNER = Role(
    "kind",
    "l2d2c_sim.learning.learner:Learner",
    "l2d2c_sim.learners",
    {
        "mask_ppo": "l2d2c_sim.learning.mask_ppo:MaskPPO",
        "surrogate": "l2d2c_sim.learning.stand_ins:Surrogate",
        "scripted": "l2d2c_sim.learning.stand_ins:Scripted",
        "ppo": "l2d2c_sim.methods.ppo.learner:PPO",
        "ppo_ewc": "l2d2c_sim.methods.ewc.learner:OnlineEWC",
        "dd_ppo": "l2d2c_sim.methods.dd_ppo.learner:DDPPO",
        "impala": "l2d2c_sim.methods.impala.learner:Impala",
    },
)

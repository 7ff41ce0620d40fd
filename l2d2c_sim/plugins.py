"""Everything that a user's discovery strategy or learner is built from. docs/plugins.md explains it."""

from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.jobs import Job, Outcome
from l2d2c_sim.core.node import Send, SetTimer
from l2d2c_sim.learners.learner import CustomLearner, Learner
from l2d2c_sim.peers.discovery import Broadcast, Discovery, Gossip, Neighbours
from l2d2c_sim.peers.hubs import HubDiscovery
from l2d2c_sim.peers.messages import IDQ, QR, Message
from l2d2c_sim.scenario.fields import Count, Duration, Probability
from l2d2c_sim.scenario.fields import Section as Settings

__all__ = [
    "IDQ",
    "QR",
    "Broadcast",
    "Count",
    "CustomLearner",
    "Discovery",
    "Draws",
    "Duration",
    "Gossip",
    "HubDiscovery",
    "Job",
    "Learner",
    "Message",
    "Neighbours",
    "Outcome",
    "Probability",
    "Send",
    "SetTimer",
    "Settings",
]

"""The seam: what a user's class is built from, and so are the built-in protocols.

`l2d2c_sim.plugins` gives users the same names, together with the methods themselves.
"""

from l2d2c_sim.agent.actions import Actions, Admit, Adopt, Evaluate, Forget, Train
from l2d2c_sim.agent.behaviour import Behaviour
from l2d2c_sim.agent.directory import Catalogue, Claim, Directory
from l2d2c_sim.agent.discovery import Broadcast, Discovery, Gossip, Neighbours
from l2d2c_sim.agent.hubs import HubDiscovery
from l2d2c_sim.agent.messages import ALIVE, BYE, MaskPart, Message, Query, TaskQuery
from l2d2c_sim.agent.protocol import OneNetwork, Protocol
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Attachment, Job, Mask, Mixture, Outcome, Rollout
from l2d2c_sim.core.node import Send, SetTimer
from l2d2c_sim.core.records import Adopted, Measured, Note, QueryStep, Trained
from l2d2c_sim.core.time import SECOND, seconds
from l2d2c_sim.learning.learner import CustomLearner, Learner
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.results.checks.invariants import AdoptionRule
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.scenario.code import Code
from l2d2c_sim.scenario.fields import AnyCase, Count, Duration, Number, Period, Probability, Whole
from l2d2c_sim.scenario.fields import Section as Settings
from l2d2c_sim.scenario.protocols import QuerySettings, RequestSettings

__all__ = [
    "ALIVE",
    "BYE",
    "SECOND",
    "Actions",
    "Admit",
    "Adopt",
    "Adopted",
    "AdoptionRule",
    "AnyCase",
    "Attachment",
    "BadSetting",
    "Behaviour",
    "Broadcast",
    "Catalogue",
    "Claim",
    "Code",
    "Count",
    "CustomLearner",
    "Directory",
    "Discovery",
    "Draws",
    "Duration",
    "Evaluate",
    "Forget",
    "Gossip",
    "HubDiscovery",
    "Job",
    "Learner",
    "Mask",
    "MaskPPO",
    "MaskPart",
    "Measured",
    "Message",
    "Mixture",
    "Neighbours",
    "Note",
    "Number",
    "OneNetwork",
    "Outcome",
    "Period",
    "Probability",
    "Protocol",
    "Query",
    "QuerySettings",
    "QueryStep",
    "RequestSettings",
    "Rollout",
    "Send",
    "SetTimer",
    "Settings",
    "Standing",
    "TaskQuery",
    "Train",
    "Trained",
    "Verdict",
    "Whole",
    "seconds",
]

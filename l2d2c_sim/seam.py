"""The seam: all that a method is built from. The built-in methods import nothing else of this package.

`l2d2c_sim.plugins` gives users the same names, together with the methods themselves.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from l2d2c_sim.agent.actions import Actions, Admit, Adopt, Evaluate, Train
from l2d2c_sim.agent.behaviour import Behaviour
from l2d2c_sim.agent.directory import Catalogue, Claim, Directory
from l2d2c_sim.agent.discovery import Broadcast, Discovery, Gossip, Neighbours
from l2d2c_sim.agent.hubs import CLAIM_LIFE_IN_REPORTS, HubDiscovery
from l2d2c_sim.agent.membership import Handler
from l2d2c_sim.agent.messages import ALIVE, BYE, Message, Query, TaskQuery
from l2d2c_sim.agent.protocol import Check, OneNetwork, Protocol, World
from l2d2c_sim.agent.standing import Standing
from l2d2c_sim.core.draws import Draws
from l2d2c_sim.core.errors import BadSetting
from l2d2c_sim.core.jobs import Attachment, Job, Mask, Mixture, Outcome, Rollout
from l2d2c_sim.core.node import Send, SetTimer
from l2d2c_sim.core.records import GOES_DOWN, GOES_UP, Adopted, Measured, Note, QueryStep, Record, Trained
from l2d2c_sim.core.time import SECOND, seconds
from l2d2c_sim.learning.backbone import Backbone, softmax
from l2d2c_sim.learning.learner import CustomLearner, Learner
from l2d2c_sim.learning.mask_ppo import MaskPPO
from l2d2c_sim.learning.ppo.batch import Batch, Policy
from l2d2c_sim.learning.ppo.distributions import distribution_of
from l2d2c_sim.learning.weights import Model, WeightLearner, WeightState
from l2d2c_sim.network.faults.schedule import CONTACT
from l2d2c_sim.plan.plan import Plan
from l2d2c_sim.plan.warnings import query_warnings
from l2d2c_sim.results.checks.invariants import AdoptionRule
from l2d2c_sim.results.store.summary import Verdict
from l2d2c_sim.scenario.code import Code
from l2d2c_sim.scenario.fields import AnyCase, Count, Duration, Number, Period, Probability, Whole
from l2d2c_sim.scenario.fields import Section as Settings
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.scenario.protocols import QuerySettings, RequestSettings
from l2d2c_sim.scenario.schema import Scenario
from l2d2c_sim.tasks.table import frozen

__all__ = [
    "ALIVE",
    "BYE",
    "CLAIM_LIFE_IN_REPORTS",
    "CONTACT",
    "GOES_DOWN",
    "GOES_UP",
    "SECOND",
    "Actions",
    "Admit",
    "Adopt",
    "Adopted",
    "AdoptionRule",
    "AnyCase",
    "Attachment",
    "Backbone",
    "BadSetting",
    "Batch",
    "Behaviour",
    "Broadcast",
    "Catalogue",
    "Check",
    "Claim",
    "Code",
    "Count",
    "CustomLearner",
    "Directory",
    "Discovery",
    "Draws",
    "Duration",
    "Evaluate",
    "Gossip",
    "Handler",
    "HubDiscovery",
    "Job",
    "Learner",
    "Mask",
    "MaskPPO",
    "Measured",
    "Message",
    "Mixture",
    "Model",
    "Neighbours",
    "Note",
    "Number",
    "OneNetwork",
    "Outcome",
    "PPOSettings",
    "Period",
    "Plan",
    "Policy",
    "Probability",
    "Protocol",
    "Query",
    "QuerySettings",
    "QueryStep",
    "Record",
    "RequestSettings",
    "Rollout",
    "Scenario",
    "Send",
    "SetTimer",
    "Settings",
    "Standing",
    "TaskQuery",
    "Train",
    "Trained",
    "Verdict",
    "WeightLearner",
    "WeightState",
    "Whole",
    "World",
    "compiled",
    "distribution_of",
    "frozen",
    "query_warnings",
    "seconds",
    "softmax",
]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compiles a function of arrays and numbers with Numba, which is imported only now."""
    from l2d2c_sim.learning.compiled import kernel

    return kernel(function)

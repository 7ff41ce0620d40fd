"""Which node a host runs."""

from l2d2c_sim.core.node import Node
from l2d2c_sim.methods.dd_ppo.protocol import Worker
from l2d2c_sim.methods.impala.protocol import Actor, CentralLearner
from l2d2c_sim.methods.ppo.protocol import Trainee
from l2d2c_sim.peers.agent import Agent, Memory
from l2d2c_sim.plan.plan import Plan

_BASELINES = {"ppo": Trainee, "ppo_ewc": Trainee, "dd_ppo": Worker, "impala": Actor}


def make_node(plan: Plan, host: int, memory: Memory) -> Node:
    scenario = plan.scenario
    if host == scenario.agents.count:
        return CentralLearner(plan, host, memory)
    if scenario.is_baseline:
        return _BASELINES[scenario.learner.kind](plan, host, memory)
    return Agent(plan.place(host), plan.timetable, memory, scenario.composes_masks)

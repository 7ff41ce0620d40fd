"""Rollouts in tables, and their targets, on the device. The first two axes are job and environment."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from l2d2c_sim.learners.engines.reference.update import Definition, Samples
from l2d2c_sim.learners.ppo.batch import NORMALISING_EPSILON
from l2d2c_sim.scenario.learners import PPOSettings
from l2d2c_sim.tasks.table import Table


class Tables(NamedTuple):
    """As `Moves`, with an observation for each state. All tasks are padded to one number of states."""

    observations: Tensor
    threshold: Tensor
    entered: Tensor
    reward: Tensor
    terminated: Tensor
    start: Tensor
    step_limit: Tensor
    lateness_cost: Tensor

    @classmethod
    def of(cls, table: Table, states: int, device: torch.device) -> "Tables":
        moves, rows = table.moves, np.arange(states).clip(max=len(table.shows) - 1)
        by_state = (
            table.observations[table.shows],
            moves.threshold,
            moves.entered.astype(np.int64),
            moves.reward,
            moves.terminated,
        )
        numbers = (np.array([number]) for number in (moves.start, moves.step_limit, moves.lateness_cost))
        return cls(
            *(torch.tensor(array, device=device) for array in (*(each[rows] for each in by_state), *numbers))
        )


class Played(NamedTuple):
    samples: Samples
    episodes: tuple[Tensor, ...]  # as `Episodes`, after the rollout
    performance: Tensor
    ended: Tensor


def play(
    definition: Definition,
    settings: PPOSettings,
    scores: Tensor,
    tables: Tables,
    episodes: tuple[Tensor, ...],
    earlier: Tensor,
    draws: Tensor,
) -> Played:
    log_policy, values = definition.predict(scores, tables.observations)
    trace, episodes = _walk(log_policy, tables, episodes, draws)
    states, actions, entered, rewards, terminated, ended, earned = trace
    jobs = torch.arange(len(scores), device=scores.device)[:, None, None]
    own, following = values[jobs, states].double(), values[jobs, entered].double() * ~terminated
    advantages, returns = _targets(rewards, own, following, ended, settings)
    advantages = advantages.flatten(1) - advantages.mean(dim=(1, 2))[:, None]
    deviation = (advantages.square().sum(dim=1, keepdim=True) / max(advantages.shape[1] - 1, 1)).sqrt()
    samples = Samples(
        tables.observations[jobs, states].flatten(1, 2),
        actions.flatten(1),
        log_policy[jobs, states, actions].flatten(1),
        (advantages / (deviation + NORMALISING_EPSILON)).float(),
        returns.flatten(1).float(),
    )
    counts = ended.sum(dim=2)
    by_environment = torch.where(counts > 0, (earned * ended).sum(dim=2) / counts, earlier[:, None])
    performance = torch.where(counts.any(dim=1), by_environment.mean(dim=1), earlier)
    return Played(samples, episodes, performance, counts.sum(dim=1))


def _walk(
    log_policy: Tensor, tables: Tables, episodes: tuple[Tensor, ...], draws: Tensor
) -> tuple[list[Tensor], tuple[Tensor, ...]]:
    """Gives the columns of a `Trace`, and the episodes that are then in progress."""
    state, steps, earned = episodes
    jobs = torch.arange(len(state), device=state.device)[:, None]
    # A product with a triangle, because cumsum has no deterministic form on a GPU.
    chances = log_policy.double().exp()[..., :-1]
    bounds = chances @ chances.new_ones(chances.shape[2], chances.shape[2]).triu()
    rows = []
    for draw in draws.unbind(dim=2):
        action = (draw[..., :1] >= bounds[jobs, state]).sum(dim=2)
        move = jobs, state, action, (draw[..., 1:] >= tables.threshold[jobs, state, action]).sum(dim=2)
        entered, terminated, steps = tables.entered[move], tables.terminated[move], steps + 1
        reward = tables.reward[move] * (
            1 - tables.lateness_cost * (steps.double() / tables.step_limit.clamp(min=1))
        )
        ended, earned = terminated | (steps == tables.step_limit), earned + reward
        rows.append((state, action, entered, reward, terminated, ended, earned))
        state, steps, earned = torch.where(ended, tables.start, entered), steps * ~ended, earned * ~ended
    return [torch.stack(column, dim=2) for column in zip(*rows, strict=True)], (state, steps, earned)


def _targets(
    rewards: Tensor, values: Tensor, following: Tensor, ended: Tensor, settings: PPOSettings
) -> tuple[Tensor, Tensor]:
    """GAE and the discounted return. `following` is the value of where a step led, or 0 if it terminated."""
    surprises = rewards + settings.discount * following - values
    advantage, onwards, rows = torch.zeros_like(rewards[..., 0]), following[..., -1], []
    for step in reversed(range(rewards.shape[2])):
        over = ended[..., step]
        advantage = surprises[..., step] + settings.discount * settings.gae_lambda * advantage * ~over
        onwards = rewards[..., step] + settings.discount * torch.where(over, following[..., step], onwards)
        rows.append((advantage, onwards))
    advantages, returns = (torch.stack(column[::-1], dim=2) for column in zip(*rows, strict=True))
    return advantages, returns

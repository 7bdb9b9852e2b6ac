"""Fetching a stashed policy, and evicting another for it, beside RLlib's PolicyMap.

RLlib's map holds its PPO policy for CartPole, the only kind that it takes. Ours holds a torch
module with the same layers and an Adam optimizer. Run with `python -m benchmarks.policy_map`.
"""

import argparse
import itertools
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig, PPOTorchPolicy
from ray.rllib.policy.policy_map import PolicyMap
from torch import nn

import snapshot
from benchmarks.timing import medians, seconds

CAPACITY, POLICIES = 2, 8
FETCHES_A_TURN = 5 * POLICIES


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.actor, self.critic = (
            nn.Sequential(
                nn.Linear(4, 256),
                nn.Tanh(),
                nn.Linear(256, 256),
                nn.Tanh(),
                nn.Linear(256, outputs),
            )
            for outputs in (2, 1)
        )
        self.optimizer = torch.optim.Adam(self.parameters())


def make_rllib_policy() -> Any:
    env = gymnasium.make("CartPole-v1")
    config = PPOConfig().api_stack(
        enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
    )
    return PPOTorchPolicy(env.observation_space, env.action_space, config.to_dict())


def train(policy: Any) -> None:
    optimizer = policy.optimizer if isinstance(policy, Policy) else policy._optimizers[0]
    for parameter in optimizer.param_groups[0]["params"]:
        parameter.grad = torch.randn_like(parameter)
    optimizer.step()
    optimizer.zero_grad()


def fetcher(policies: Any, make: Callable[[], Any], use: str) -> Callable[[], float]:
    """Keys come in turn, so that every fetch is of a stashed policy. Only fetches are timed."""
    for number in range(POLICIES):
        policies[str(number)] = make()
        if use != "untrained":
            train(policies[str(number)])
    keys = itertools.cycle(map(str, range(POLICIES)))

    def mean_seconds() -> float:
        total = 0.0
        for key in itertools.islice(keys, FETCHES_A_TURN):
            total += seconds(partial(policies.__getitem__, key))
            if use == "in training":
                train(policies[key])
        return total / FETCHES_A_TURN

    return mean_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    ray.init(address="local", num_cpus=0, include_dashboard=False, object_store_memory=200 << 20)
    logging.disable(logging.WARNING)
    for use, swap in itertools.product(("untrained", "trained", "in training"), (False, True)):
        make_fetcher = partial(fetcher, use=use)
        pair = (
            make_fetcher(snapshot.PolicyMap(CAPACITY, swappable=swap), Policy),
            make_fetcher(
                PolicyMap(capacity=CAPACITY, policy_states_are_swappable=swap), make_rllib_policy
            ),
        )
        ours, theirs = medians(dict(enumerate(pair)), rounds).values()
        work = f"fetch, {'swapping' if swap else 'rebuilding'}, {use}"
        print(
            f"{work:<32} {ours * 1e3:>6.2f} ms   RLlib {theirs * 1e3:>6.2f} ms   "
            f"{theirs / ours:>5.1f}x"
        )


if __name__ == "__main__":
    main()

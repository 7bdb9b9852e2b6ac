"""`store.range` around a script that needs torch and gymnasium."""

import pytest

from tests.programs.resuming import resumes_exactly

PPO = """
import argparse, gymnasium as gym, numpy as np, torch
from torch import nn
args = argparse.Namespace(iterations=6, steps=24, rate=3e-3)
np.random.seed(0), torch.manual_seed(0)
envs = gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * 2)
agent = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 3))
optimizer = torch.optim.Adam(agent.parameters(), args.rate)
obs, (actions, logprobs, rewards) = torch.zeros(args.steps, 2, 4), torch.zeros(3, args.steps, 2)
next_obs, global_step = torch.tensor(envs.reset(seed=0)[0]), 0

def evaluate(states):
    out = agent(states)
    return torch.distributions.Categorical(logits=out[..., :2]), out[..., 2]

for iteration in store.range(1, args.iterations + 1, every=2):
    maybe_die(iteration)
    optimizer.param_groups[0]["lr"] = args.rate * (1 - (iteration - 1) / args.iterations)
    for step in range(args.steps):
        global_step += 2
        obs[step] = next_obs
        with torch.no_grad():
            policy, _ = evaluate(next_obs)
        action = policy.sample()
        actions[step], logprobs[step] = action, policy.log_prob(action)
        next_obs, reward, done, _, _ = envs.step(action.numpy())
        next_obs, rewards[step] = torch.tensor(next_obs), torch.tensor(reward - 5 * done)
    flat, returns = obs.reshape(-1, 4), rewards.flip(0).cumsum(0).flip(0).reshape(-1)
    for batch in np.random.permutation(len(flat)).reshape(3, -1):
        policy, value = evaluate(flat[batch])
        ratio = (policy.log_prob(actions.reshape(-1)[batch]) - logprobs.reshape(-1)[batch]).exp()
        advantage = returns[batch] - value
        gain = torch.min(ratio * advantage.detach(), ratio.clamp(0.8, 1.2) * advantage.detach())
        loss = (advantage.square() - gain).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(global_step, torch.cat([p.flatten() for p in agent.parameters()]).detach().numpy().tobytes())
"""


@pytest.mark.slow
def test_a_ppo_whose_state_is_all_variables(tmp_path):
    assert resumes_exactly(tmp_path, PPO).startswith("288 ")


AUTOGRAD = """
import warnings, torch
from torch import nn
warnings.filterwarnings("ignore", "(?s).*gradient hooks")
torch.manual_seed(0)

@snapshot.serializable
class Halved(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)
        self.after_restore()
    def after_restore(self):
        self.layer.weight.register_hook(lambda grad: grad / 2)

net, mean = Halved(), torch.zeros(1, 3, requires_grad=True)
net.layer.weight.register_hook(lambda grad: grad * 4)
tied, noise = net.layer.weight.t(), torch.distributions.Normal(mean, torch.ones(4, 3))
optimizer = torch.optim.SGD([mean, *net.parameters()], 0.01)
for step in store.range(8, every=2):
    maybe_die(step)
    x = noise.rsample()
    optimizer.zero_grad()
    (nn.functional.linear(net.layer(x), tied) - x).square().mean().backward()
    optimizer.step()
print(net.layer.weight.tolist(), mean.tolist())
"""


@pytest.mark.slow
def test_views_of_parameters_keep_their_gradients_and_no_hook_runs_twice(tmp_path):
    resumes_exactly(tmp_path, AUTOGRAD)

"""What the adapters for cpprb, Stable-Baselines3 and the TensorBoard writers cover."""

import contextlib

import cpprb
import numpy as np
import tensorboardX
from stable_baselines3.common.monitor import ResultsWriter
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack
from torch.utils import tensorboard

from tests.compat.corpus import HERE
from tests.compat.format_1.output import save
from tests.compat.subjects.envs import Count


def buffers():
    steps = {"size": 2, "gamma": 0.5, "rew": "rew"}
    plain = cpprb.ReplayBuffer(4, {"obs": {}}, next_of="obs")
    nstep = cpprb.ReplayBuffer(8, {"rew": {}, "done": {}}, Nstep=steps)
    prioritized = cpprb.PrioritizedReplayBuffer(8, {"obs": {}}, alpha=1.0, eps=0.0)
    for step in range(6):
        plain.add(obs=step, next_obs=step + 1)
        nstep.add(rew=step, done=0)
        prioritized.add(obs=step, priorities=9.0 if step == 2 else 0.0)
    return {"plain": plain, "nstep": nstep, "prioritized": prioritized}


def write():
    save("cpprb", buffers())

    with contextlib.closing(VecFrameStack(SubprocVecEnv([Count, Count], "fork"), 2)) as envs:
        envs.reset()
        envs.step(np.array([1, 2]))
        save("sb3-envs", envs)
    results = ResultsWriter("monitor.csv")
    results.close()
    # It opens the real path of whatever it is given.
    with open(f"{HERE}/monitor.csv", "a", newline="\n") as results.file_handler:
        save("sb3-results", results)

    with (
        tensorboard.SummaryWriter(f"{HERE}/torch") as first,
        tensorboardX.SummaryWriter(f"{HERE}/x") as second,
    ):
        save("tensorboard", {"torch": first, "x": second})

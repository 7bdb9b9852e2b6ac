"""Checks that run in a process of their own: importing torchrl makes multiprocessing spawn.

Optuna's study in memory and gymnasium's conversion to torch share the resuming process.
"""

import multiprocessing
import shutil
import tempfile
import warnings
from pathlib import Path

import gymnasium as gym
import torch
from tensordict import MemoryMappedTensor, PersistentTensorDict, TensorDict
from torchrl.data import (
    LazyMemmapStorage,
    LazyTensorStorage,
    ReplayBuffer,
    TensorDictPrioritizedReplayBuffer,
)

import snapshot
from snapshot.testing import assert_resumes
from tests.compat.corpus import FIXTURES
from tests.libraries.studies import new_study, search


def rows():
    return TensorDict({"obs": torch.rand(10, 3), "next": {"reward": torch.rand(10)}}, [10])


def step(graph):
    for name, buffer in graph["buffers"].items():
        buffer.extend(rows()["obs"] if name == "tensor" else rows())
    graph["table"].add_(1)
    search(graph["study"])


def observe(graph):
    samples = {name: buffer.sample(4) for name, buffer in graph["buffers"].items()}
    return (
        {name: got if name == "tensor" else got.to_dict() for name, got in samples.items()},
        graph["row"].tolist(),
        [env.step(torch.from_numpy(env.action_space.sample()))[:2] for env in graph["envs"]],
        [trial.params for trial in graph["study"].trials],
    )


def check_resuming(folder):
    def make():
        table = MemoryMappedTensor.from_tensor(torch.rand(4, 3), filename=folder / "table")
        generator = torch.Generator().manual_seed(1)
        buffers = {
            "scratch": ReplayBuffer(storage=LazyMemmapStorage(35, scratch_dir=folder / "rows")),
            "tensor": ReplayBuffer(storage=LazyMemmapStorage(35)),
            "generator": ReplayBuffer(storage=LazyTensorStorage(35), generator=generator),
            "same generator": TensorDictPrioritizedReplayBuffer(
                alpha=0.7, beta=0.5, storage=LazyTensorStorage(35), generator=generator
            ),
            "prioritized": TensorDictPrioritizedReplayBuffer(
                alpha=0.7, beta=0.5, storage=LazyMemmapStorage(35)
            ),
        }
        envs = [
            gym.wrappers.NumpyToTorch(gym.make("Pendulum-v1")),
            gym.wrappers.vector.NumpyToTorch(gym.make_vec("Pendulum-v1", 2)),
        ]
        for env in envs:
            env.reset(seed=1)
            env.action_space.seed(1)
        return {
            "buffers": buffers,
            "row": table[1],
            "table": table,
            "study": new_study(),
            "envs": envs,
        }

    assert_resumes(make, step, observe)


def check_loaded_rows_need_no_folder_and_are_shared_with_a_subprocess(folder):
    buffer = ReplayBuffer(storage=LazyMemmapStorage(10, scratch_dir=folder / "rows"))
    buffer.extend(saved := rows())
    snapshot.save(buffer, folder / "s")
    shutil.rmtree(folder / "rows")
    loaded = snapshot.load(folder / "s")
    assert (loaded[:] == saved).all()
    assert not (folder / "rows").exists()
    loaded.dumps(folder / "own checkpoint")

    column = snapshot.load(folder / "s").storage[:]["obs"]
    child = multiprocessing.get_context("fork").Process(target=column.numpy().fill, args=(7,))
    child.start()
    child.join(60)
    assert (column == 7).all()


def check_a_tensordict_in_an_h5_file_is_warned_of(folder):
    entries = PersistentTensorDict.from_dict(rows(), folder / "rows.h5")
    loss = snapshot.check({"entries": entries})[0]  # Each nested group has one too.
    assert (loss.path, "rows.h5" in loss.reason) == ("['entries']", True), loss
    assert snapshot.check(entries.to_tensordict()) == []


def check_the_stored_form_of_a_buffer(_):
    path = FIXTURES / "format-2" / "torchrl-buffer.snapshot"
    buffer, generator = snapshot.load(path, restore_rng=False)
    assert buffer[1] == 5 and buffer.sampler._rng is generator


def main():
    warnings.simplefilter("error", snapshot.SnapshotWarning)
    warnings.simplefilter("error", snapshot.SnapshotAdvice)
    for check in (
        check_resuming,
        check_loaded_rows_need_no_folder_and_are_shared_with_a_subprocess,
        check_a_tensordict_in_an_h5_file_is_warned_of,
        check_the_stored_form_of_a_buffer,
    ):
        check(Path(tempfile.mkdtemp(dir=".")).resolve())

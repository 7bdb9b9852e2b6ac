"""The adapters for cpprb, Stable-Baselines3 and the TensorBoard writers."""

import contextlib
from pathlib import Path

import numpy as np
import pytest

from tests.compat.corpus import load


def test_cpprb():
    graph = load("cpprb")
    plain, nstep, prioritized = graph["plain"], graph["nstep"], graph["prioritized"]
    rows = plain.get_all_transitions()
    assert (rows["obs"].ravel().tolist(), plain.get_next_index()) == ([4, 5, 2, 3], 2)
    assert rows["next_obs"].ravel().tolist() == [5, 6, 3, 4]
    nstep.add(rew=6, done=0)  # Completes the row that was pending.
    assert nstep.get_all_transitions()["rew"].ravel().tolist() == [0.5, 2, 3.5, 5, 6.5, 8]
    assert prioritized.get_max_priority() == 9
    assert prioritized.sample(4)["obs"].ravel().tolist() == [2] * 4


def test_stacked_frames_of_subprocesses():
    with contextlib.closing(load("sb3-envs")) as envs:
        assert envs.step(np.array([3, 3]))[0].tolist() == [[1, 4], [2, 5]]


def test_a_monitor_adds_to_its_file(working_directory):
    Path("monitor.csv").write_text("r,l,t\n")
    with contextlib.closing(load("sb3-results")) as results:
        results.write_row({"r": 1, "l": 2, "t": 3})
    assert Path("monitor.csv").read_text() == "r,l,t\n1,2,3\n"


@pytest.mark.parametrize("name", ["torch", "x"])
def test_a_tensorboard_writer_goes_on_in_its_folder(name, working_directory):
    with load("tensorboard")[name] as writer:
        writer.add_scalar("the_loss", 0.5, 1)
    (events,) = Path(name).glob("events.*.resumed-*")
    assert b"the_loss" in events.read_bytes()

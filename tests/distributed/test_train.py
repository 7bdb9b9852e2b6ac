"""`snapshot.train` under a real `TorchTrainer`."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pyarrow.fs
import pytest
import ray.train
import torch
import torch.distributed as dist
from ray.train.torch import TorchTrainer, prepare_data_loader, prepare_model
from torch.utils.data import DataLoader

import snapshot
from tests import ranks
from tests.processes import CHECKOUT, run_script

TABLE_BYTES = 4 << 20
STEPS = 9


class State:
    def __init__(self):
        torch.manual_seed(0)
        self.table = torch.randint(256, (TABLE_BYTES,), dtype=torch.uint8)
        self.loader = prepare_data_loader(DataLoader(torch.randn(48, 7), 4, shuffle=True))
        self.epoch, self.batches = 0, iter(self.loader)
        self.parts = [ranks.Training(prepare_model(ranks.Net())), ranks.Training(ranks.fsdp())]
        self.group = dist.new_group()
        torch.manual_seed(dist.get_rank())

    def step(self):
        if (batch := next(self.batches, None)) is None:
            self.epoch += 1
            self.loader.sampler.set_epoch(self.epoch)
            self.batches = iter(self.loader)
            batch = next(self.batches)
        dist.all_reduce(noise := torch.rand(1), group=self.group)
        for part in self.parts:
            part.step(batch + noise)


def train(config):
    folder, rank = Path(config["folder"]), dist.get_rank()
    state, ran = snapshot.train.load_or(State), []
    for step in snapshot.train.steps(state, STEPS, every=3, metrics=lambda: {"epoch": state.epoch}):
        if step == config.get("dies_at") and rank == 1 and not (folder / "died").exists():
            ray.train.get_all_reported_checkpoints()  # Waits until Train has committed them.
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        state.step()
        ran.append(step)
    weights = [part.weights() for part in state.parts]
    (folder / f"{config['name']}-{rank}.json").write_text(json.dumps([ran, weights]))


def fit(function, folder, name, workers=3, failures=0, filesystem=None, resources=None, **config):
    return TorchTrainer(
        function,
        train_loop_config={"folder": str(folder), "name": name, **config},
        scaling_config=ray.train.ScalingConfig(num_workers=workers, resources_per_worker=resources),
        run_config=ray.train.RunConfig(
            name=name,
            storage_path="runs" if filesystem else str(folder / "runs"),
            storage_filesystem=filesystem,
            failure_config=ray.train.FailureConfig(max_failures=failures),
        ),
    ).fit()


def outcomes(folder, name, workers=3):
    return [json.loads((folder / f"{name}-{rank}.json").read_text()) for rank in range(workers)]


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def test_three_workers_resume_exactly_after_one_is_killed(cluster, tmp_path):
    fit(train, tmp_path, "unbroken")
    result = fit(train, tmp_path, "broken", failures=1, dies_at=4)
    wanted = [[list(range(3, STEPS)), weights] for _, weights in outcomes(tmp_path, "unbroken")]
    assert outcomes(tmp_path, "broken") == wanted
    assert result.metrics == {"steps_done": STEPS, "epoch": 2}
    assert TABLE_BYTES < size_of(result.checkpoint.path) < 1.3 * TABLE_BYTES

    module = snapshot.Store(result.checkpoint.path).load(0, select="parts[0].model.module")
    assert ranks.Training(module).weights() == wanted[0][1][0]
    with pytest.raises(ray.train.TrainingFailedError, match="world size of 3, and this run has 1"):
        fit(train, tmp_path, "broken", workers=1)


def timed(config):
    rank = dist.get_rank()
    table = lambda: torch.randint(256, (TABLE_BYTES,), generator=torch.manual_seed(0)).byte()  # noqa: E731
    state = snapshot.train.load_or(lambda: {"table": table(), "seen": [], "saved": []})

    def metrics(state):
        state["saved"].append(len(state["seen"]))
        return {}

    # The clock of rank 1 never says that a save is due.
    seconds = 3600 if rank else 0.5
    for step in snapshot.train.steps(state, config["stop"], metrics=metrics, every_seconds=seconds):
        time.sleep(0.3)
        state["seen"].append([rank, step, config["stop"]])
    path = Path(config["folder"], f"timed-{rank}.json")
    path.write_text(json.dumps([state["seen"], state["saved"]]))


def test_timed_saves_on_storage_that_is_no_folder(cluster, tmp_path):
    filesystem = pyarrow.fs.SubTreeFileSystem(str(tmp_path), pyarrow.fs.LocalFileSystem())
    for stop in (4, 5):
        result = fit(timed, tmp_path, "timed", workers=2, filesystem=filesystem, stop=stop)
    first, second = outcomes(tmp_path, "timed", workers=2)
    assert second[0] == [[1, 0, 4], [1, 1, 4], [1, 2, 4], [1, 3, 4], [1, 4, 5]]
    assert first[1] == second[1] and len(first[1]) > 2
    assert TABLE_BYTES < size_of(tmp_path / result.checkpoint.path) < 1.3 * TABLE_BYTES


def is_watched():
    actors = ray._private.state.actors(actor_state_name="ALIVE").values()
    return any("PreemptionWatcher" in actor["ActorClassName"] for actor in actors)


def preempted(config):
    state = snapshot.train.load_or(lambda: {"saves": 0})

    def metrics():
        state["saves"] += 1
        return {}

    for step in snapshot.train.steps(state, 600, metrics=metrics):
        if step == 2 and dist.get_rank() == 1:
            while not is_watched():  # Its actor cannot start on a node that is draining.
                time.sleep(0.1)
            context = ray.get_runtime_context()
            gcs = ray._raylet.GcsClient(address=context.gcs_address)
            deadline = int(time.time() + 600) * 1000
            gcs.drain_node(context.get_node_id(), 2, "a preemption", deadline)
        if state["saves"]:
            break
        time.sleep(0.1)


def test_a_draining_node_makes_every_rank_save(no_cluster, tmp_path):
    ray.init(address="local", num_cpus=4, include_dashboard=False, object_store_memory=100 << 20)
    result = fit(preempted, tmp_path, "preempted", workers=2)
    saved = snapshot.Store(result.checkpoint.path).list()
    assert [info.step for info in saved] == [0, 1]
    assert {info.metadata["steps_done"] for info in saved} == {result.metrics["steps_done"]}
    assert result.metrics["steps_done"] < 600


@pytest.mark.slow
def test_it_is_imported_on_first_use_and_refuses_to_run_outside_train(tmp_path):
    script = """
        import sys, snapshot
        assert not {"torch", "ray"} & sys.modules.keys()
        try:
            snapshot.train.load_or(dict)
        except snapshot.SnapshotError as error:
            print(error)
    """
    assert "elsewhere use snapshot.Store" in run_script(tmp_path, script)


def test_the_example_of_the_manual_runs(no_cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    page = (CHECKOUT / "docs" / "distributed.md").read_text()
    (example,) = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    strict = "import os; os.environ['PYTHONWARNINGS'] = 'error::UserWarning:__main__'"
    printed = run_script(tmp_path, f"{strict}\n{example}\nprint(result.metrics, model)")
    assert "'steps_done': 20" in printed and "Linear(in_features=4" in printed

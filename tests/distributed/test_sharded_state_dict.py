"""`state_dict` of modules that are sharded over four ranks, against `full_tensor()`."""

import pytest
import ray
import torch
import torch.distributed as dist
from torch import nn

import snapshot
from tests import ranks
from tests.cli.conftest import run  # noqa: F401
from tests.inspection.test_state_dict import assert_same
from tests.processes import run_script

TRAIN = """
    import os
    import ray, snapshot, torch
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    def train(config):
        from tests import ranks

        run = snapshot.train.load_or(lambda: ranks.Training(ranks.fsdp()))
        for step in snapshot.train.steps(run, 2):
            run.step()
        state = run.model.state_dict()
        state.update({key: each.full_tensor() for key, each in state.items()})
        if torch.distributed.get_rank() == 0:
            torch.save(state, config["whole"])

    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    TorchTrainer(
        train,
        train_loop_config={"whole": os.path.abspath("whole.pt")},
        scaling_config=ScalingConfig(num_workers=2),
        run_config=RunConfig(name="run", storage_path=os.path.abspath("results")),
    ).fit()
"""


def models():
    from torch.distributed import tensor
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
    from torch.distributed.tensor import parallel

    line = tensor.init_device_mesh("cpu", (4,))
    grid = tensor.init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    narrow = MixedPrecisionPolicy(param_dtype=torch.bfloat16)
    gathered = fully_shard(nn.Linear(7, 5), mesh=line, mp_policy=narrow)
    with torch.no_grad():
        gathered(torch.ones(1, 7))
    assert gathered.weight.dtype == torch.bfloat16

    def in_two_ways(width):
        net = nn.Sequential(nn.Linear(6, width), nn.Linear(width, 4))
        plan = {"0": parallel.ColwiseParallel(), "1": parallel.RowwiseParallel()}
        return fully_shard(parallel.parallelize_module(net, grid["tp"], plan), mesh=grid["dp"])

    def placed(*placements):
        module = nn.Module()
        module.register_buffer("table", tensor.distribute_tensor(torch.rand(5, 3), grid))
        module.table = module.table.redistribute(grid, placements)
        return module

    partial = nn.Module()
    partial.register_buffer(
        "sum", tensor.DTensor.from_local(torch.rand(2), line, [tensor.Partial()])
    )
    return {
        "ddp": ranks.ddp(),
        "uneven": ranks.fsdp(),
        "hybrid": fully_shard(ranks.Net(), mesh=grid),
        "gathered": gathered,
        "strided": in_two_ways(8),
        "both-axes": placed(tensor.Shard(1), tensor.Shard(0)),
        "one-axis-twice": placed(tensor.Shard(0), tensor.Shard(0)),
        "partial": partial,
    }


NAMES = ["ddp", "uneven", "hybrid", "gathered", "strided", "both-axes", "one-axis-twice"]


@snapshot.actor(num_cpus=0)
class Rank:
    def __init__(self, rank, meeting):
        dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=4)
        torch.manual_seed(rank)
        self.models = models()

    def save_alone(self, path, step):
        snapshot.Store(path).save(self.models["uneven"], step)

    def whole(self, name):
        model = self.models[name]
        state = (model.module if name == "ddp" else model).state_dict()
        for key, each in state.items():
            state[key] = each.full_tensor() if hasattr(each, "full_tensor") else each
        return state


def test_shards_are_assembled(run, cluster, tmp_path):  # noqa: F811
    group = [Rank.remote(rank, tmp_path / "meeting") for rank in range(4)]
    file, out = tmp_path / "all.snapshot", tmp_path / "out.pt"
    snapshot.save(group[::-1], file)
    expected = {}
    for name in NAMES:
        wholes = ray.get([each.whole.remote(name) for each in group])
        for rank, expected[name] in enumerate(wholes):
            path = f"[{3 - rank}].models[{name!r}]"
            assert_same(snapshot.state_dict(file, path), expected[name])
        run("export", file, out, "--state-dict", "--path", path, "--force")
        assert_same(torch.load(out, weights_only=True), expected[name])
    with pytest.raises(snapshot.RestoreError, match="sum has the placement Partial"):
        snapshot.state_dict(file, "[0].models['partial']")

    own = [tmp_path / f"rank-{rank}" for rank in range(4)]
    for rank, each in enumerate(group):
        ray.get(each.save_alone.remote(own[rank], 10))
    assert_same(snapshot.state_dict(own[0], shards=own[1:]), expected["uneven"])
    run("export", own[0], out, "--state-dict", "-f", *(f"--shard={each}" for each in own))
    assert_same(torch.load(out, weights_only=True), expected["uneven"])
    with pytest.raises(snapshot.RestoreError, match="lacks rank 3"):
        snapshot.state_dict(own[0], shards=own[1:3])
    ray.get(group[1].save_alone.remote(own[1], 20))
    with pytest.raises(snapshot.RestoreError, match="is of step 20"):
        snapshot.state_dict(own[0], shards=own[1:])


def test_a_checkpoint_of_ray_train(no_cluster, tmp_path):
    run_script(tmp_path, TRAIN)
    (checkpoint,) = tmp_path.glob("results/run/checkpoint_0*")
    expected = torch.load(tmp_path / "whole.pt")
    for name in (checkpoint, f"{checkpoint}@0"):
        assert_same(snapshot.state_dict(name), expected)

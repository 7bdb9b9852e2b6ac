"""The options of DDP and FSDP2, on three ranks that each save and load for themselves."""

import pytest
import ray
import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

import snapshot
from tests import ranks


def hooked():
    model = ranks.ddp()
    model.register_comm_hook(dist.group.WORLD, fp16_compress_hook)
    return model


def with_a_built_in_hook():
    model = ranks.ddp()
    model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    return model


MODELS = {
    "small-buckets": lambda: ranks.ddp(bucket_cap_mb=0.0003),
    "bucket-views": lambda: ranks.ddp(gradient_as_bucket_view=True),
    "unused": lambda: ranks.ddp(find_unused_parameters=True),
    "static": lambda: ranks.ddp(static_graph=True),
    "sparse": lambda: ranks.ddp(sparse=True),
    "hook": hooked,
    "built-in-hook": with_a_built_in_hook,
    "frozen": ranks.ddp,
    "fsdp": ranks.fsdp,
    "fsdp-gathered": lambda: ranks.fsdp(width=600),
}


@ray.remote(num_cpus=0)
class Process:
    def __init__(self, rank, meeting):
        dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=3)

    def run(self, name, folder):
        def go(training, count):
            for _ in range(count):
                training.model.requires_grad_(True)
                training.step()
                if name == "fsdp-gathered":
                    with torch.no_grad():
                        training.model(torch.ones(1, 7))
                if name == "frozen":
                    training.model.module.middle.requires_grad_(False)
            return training.weights() if count > 1 else None

        torch.manual_seed(dist.get_rank())
        live, paths = ranks.Training(MODELS[name]()), {}
        parameters = list(live.model.parameters())
        for done in range(4):
            if name == "static" and done in (1, 2):
                assert "save after its third step" in snapshot.check(live)[0].reason
            else:
                paths[done] = f"{folder}/{dist.get_rank()}-{done}"
                snapshot.save(live, paths[done])
            go(live, 1)
        unbroken = go(live, 2)
        for done, path in paths.items():
            assert go(snapshot.clone(snapshot.load(path)), 6 - done) == unbroken, done
            assert go(snapshot.load(path, into=live), 6 - done) == unbroken, done
        other = snapshot.load(paths[3])
        snapshot.copy_state(other.model, live.model)
        snapshot.copy_state(other.optimizer, live.optimizer)
        assert go(live, 3) == unbroken
        assert list(map(id, live.model.parameters())) == list(map(id, parameters))

    def accumulate(self):
        model = MODELS["unused"]()
        with model.no_sync():
            model(torch.ones(1, 7)).sum().backward()
        assert "no_sync()" in snapshot.check(model)[0].reason
        model.zero_grad()
        assert not snapshot.check(model)

    def load(self, path):
        snapshot.load(path)


@pytest.fixture(scope="module")
def processes():
    return []


@pytest.fixture
def group(cluster, processes, tmp_path):
    processes += [] if processes else [Process.remote(n, tmp_path / "meeting") for n in range(3)]
    return processes


@pytest.mark.parametrize("name", MODELS)
def test_it_goes_on_exactly_from_each_of_its_first_steps(group, name, tmp_path):
    ray.get([each.run.remote(name, tmp_path) for each in group], timeout=120)
    if name == "fsdp":
        with pytest.raises(snapshot.RestoreError, match="shards of rank 0 of 3"):
            ray.get(group[1].load.remote(tmp_path / "0-1"))


def test_gradients_that_a_load_would_never_reduce_are_named(group):
    ray.get([each.accumulate.remote() for each in group], timeout=120)

"""Models that span a torch process group, and an actor that is one rank of it."""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

import ray
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import init_process_group
from torch.nn.parallel import DistributedDataParallel

import snapshot


class Net(nn.Module):
    """Its layers run in another order than they are declared, so DDP sorts its buckets anew."""

    def __init__(self, width=13, sparse=False):
        super().__init__()
        self.last, self.first = nn.Linear(width, 1), nn.Linear(7, width)
        self.middle, self.table = nn.Linear(width, width), nn.Embedding(5, 7, sparse=sparse)

    def forward(self, x):
        x = x + self.table(torch.randint(5, (len(x),), device=x.device))
        return self.last(self.middle(self.first(x).tanh()).tanh())


def ddp(sparse=False, **options):
    return DistributedDataParallel(Net(sparse=sparse), **options)


def fsdp(width=13, ranks=None):
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.fsdp import fully_shard

    mesh = DeviceMesh("cpu", ranks or list(range(dist.get_world_size())))
    if mesh.get_coordinate() is None:
        return None
    net = Net(width)
    fully_shard(net.first, mesh=mesh)
    return fully_shard(net, mesh=mesh)


class Training:
    def __init__(self, model):
        self.model, self.optimizer = model, torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(self, batch=None):
        device = next(self.model.parameters()).device
        batch = torch.randn(4, 7, device=device) if batch is None else batch
        self.optimizer.zero_grad()
        self.model(batch).square().sum().backward()
        self.optimizer.step()

    def weights(self):
        shards = (getattr(each, "_local_tensor", each) for each in self.model.state_dict().values())
        return torch.cat([each.flatten() for each in shards]).tolist()


def three_ways():
    """DDP over all three ranks, DDP over the last two, and FSDP2 over the first two."""
    pair = dist.new_group([1, 2])
    return [ddp(), ddp(process_group=pair) if dist.get_rank() else None, fsdp(ranks=[0, 1])]


class Member:
    def __init__(self, rank, world_size, meeting, make_models, backend="gloo"):
        self.options = {"rank": rank, "world_size": world_size, "timeout": timedelta(seconds=120)}
        self.backend, self.meeting, self.total = backend, meeting, 0.0
        os.environ["MASTER_PORT"] = "1"
        init_process_group(backend, f"file://{meeting}", **self.options)
        torch.manual_seed(rank)
        self.parts = [Training(model) for model in make_models() if model is not None]

    @staticmethod
    def before_restore():
        if os.environ.get("NEVER_JOINS"):
            time.sleep(3600)

    def step(self, die_once=None):
        if die_once and not Path(die_once).exists():
            Path(die_once).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        for part in self.parts:
            part.step()
        noise = torch.rand(1, device="cuda" if self.backend == "nccl" else "cpu")
        dist.all_reduce(noise)
        self.total += noise.item()
        return self.total, [part.weights() for part in self.parts]

    def new_subgroup(self):
        group, ones = dist.new_group(), torch.ones(1)
        dist.all_reduce(ones, group=group)
        return group.group_name, ones.item()

    def pid(self):
        return os.getpid()


@snapshot.actor(num_cpus=0)
class Rank(Member):
    pass


@snapshot.actor(num_cpus=0, recover=True)
class RecoveringRank(Member):
    def after_restore(self):
        """As a program had to before a load joined the group for it."""
        init_process_group(self.backend, f"file://{self.meeting}", **self.options)


def start(world_size, meeting, make_models=list, cls=Rank):
    ranks = [cls.remote(rank, world_size, str(meeting), make_models) for rank in range(world_size)]
    ray.get([rank.pid.remote() for rank in ranks])
    return ranks


def steps(ranks, count=1):
    return [ray.get([rank.step.remote() for rank in ranks]) for _ in range(count)][-1]

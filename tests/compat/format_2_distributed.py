"""Writes format 2's DDP and FSDP2: `python -m tests.compat.format_2_distributed`."""

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

import snapshot
from tests.compat.corpus import FIXTURES

PATH = FIXTURES / "format-2" / "bytecode-distributed.snapshot"


def models():
    """In a new group of one rank, after a forward and a backward pass."""
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    torch.manual_seed(0)
    made = {
        "ddp": torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2)),
        "fsdp": fully_shard(torch.nn.Linear(2, 2)),
    }
    for model in made.values():
        model(torch.ones(2)).sum().backward()
    return made


if __name__ == "__main__" and not PATH.exists():
    snapshot.save(models(), PATH)

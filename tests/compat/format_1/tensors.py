"""torch's tensors, storages, generators and optimizers."""

from multiprocessing.shared_memory import SharedMemory

import torch

from tests.compat.format_1.output import save
from tests.compat.subjects.networks import Player


def tensors():
    whole, parameter = torch.arange(6.0).reshape(2, 3), torch.nn.Parameter(torch.ones(2))
    parameter.grad, parameter.label = torch.full([2], 3.0), "gain"
    torch.manual_seed(1)
    return {
        "whole": whole,
        "view": whole.t()[1:],
        "array": whole.numpy(),
        "storage": whole.untyped_storage(),
        "half": torch.tensor([1.5, -2], dtype=torch.bfloat16),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "meta": torch.empty(2, 3, device="meta"),
        "parameter": parameter,
        "coo": torch.eye(2).to_sparse(),
        "csr": torch.eye(2).to_sparse_csr(),
        "generator": torch.Generator().manual_seed(2),
    }


def write():
    save("tensors", tensors())

    segment = SharedMemory(create=True, size=4)
    segment.buf[:4] = b"\1\2\3\4"
    over = torch.frombuffer(segment.buf, dtype=torch.uint8)[1:]
    save("shared-tensor", {"segment": segment, "over": over})
    segment.unlink()

    player = Player(3)
    schedule = torch.optim.lr_scheduler.StepLR(player.optimizer, 1, gamma=0.5)
    save("optimizer", {"player": player, "schedule": schedule})

"""torch's tensors, storages, generators and optimizers."""

import pytest
import torch

import snapshot
from tests.compat.corpus import FORMAT_1, load


def test_tensors():
    graph = load("tensors")
    assert graph["half"].tolist() == [1.5, -2] and graph["half"].dtype is torch.bfloat16
    assert graph["conjugate"].is_conj() and graph["conjugate"].item() == 1 - 2j
    assert graph["meta"].is_meta and graph["meta"].shape == (2, 3)
    parameter = graph["parameter"]
    assert type(parameter) is torch.nn.Parameter and parameter.requires_grad
    assert (parameter.tolist(), parameter.grad.tolist()) == ([1, 1], [3, 3])
    assert parameter.label == "gain"
    for name, layout in [("coo", torch.sparse_coo), ("csr", torch.sparse_csr)]:
        assert graph[name].layout is layout and torch.equal(graph[name].to_dense(), torch.eye(2))


def test_views_share_their_memory():
    graph = load("tensors")
    graph["whole"][0, 1] = 9
    assert graph["view"].tolist() == [[9, 4], [2, 5]]
    assert graph["array"].tolist() == [[0, 9, 2], [3, 4, 5]]
    assert graph["storage"].data_ptr() == graph["whole"].data_ptr()


def test_a_tensor_in_shared_memory():
    graph = load("shared-tensor")
    try:
        graph["segment"].buf[3] = 9
        assert graph.pop("over").tolist() == [2, 3, 9]
    finally:
        graph["segment"].unlink()


def test_generators():
    own = snapshot.load(FORMAT_1 / "tensors.snapshot")["generator"]
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(1))
    assert torch.rand(1, generator=own) == torch.rand(1, generator=torch.Generator().manual_seed(2))


@pytest.mark.filterwarnings("error:.*lr_scheduler.step")
def test_an_optimizer_keeps_its_momentum_and_its_schedule():
    graph = load("optimizer")
    graph["player"].learn()
    graph["schedule"].step()
    assert graph["player"].weight.tolist() == [[1.75, 1.75]]
    assert graph["player"].optimizer.param_groups[0]["lr"] == 0.25

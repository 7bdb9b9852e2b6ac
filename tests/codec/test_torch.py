import copy
import warnings
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
import torch
from torch import nn

import snapshot
from snapshot.codec import MemoryReader, encode
from snapshot.codec.memory.views import PIECE_BYTES
from snapshot.codec.types import tensors
from snapshot.storage import blob_pieces
from tests.codec.trips import loaded, problems, stored, stored_bytes, trip
from tests.processes import run_script

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|prototype|deprecated|experimental)")


class Marked(torch.Tensor):
    pass


class Momentum(torch.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"betas": (0.9, None)})
        self.calls = 0

    def step(self):
        self.calls += 1
        for p in self.param_groups[0]["params"]:
            self.state[p] = {"n": 1.5, "pair": (1, None), "buffer": p.grad.clone()}
            p.data -= p.grad


def bits(tensor):
    return tensor.detach().resolve_conj().resolve_neg().contiguous().view(torch.uint8).tolist()


def double(module, inputs, output):
    return output * 2


@pytest.mark.parametrize(
    "name",
    ["bfloat16", "float8_e4m3fn", "float8_e5m2", "complex32", "complex128", "uint16", "float64"],
)
def test_dtypes_keep_their_bits_in_every_layout(name):
    dtype = getattr(torch, name)
    raw = torch.randint(256, (6, 8 * dtype.itemsize), generator=torch.Generator().manual_seed(0))
    whole = raw.to(torch.uint8).view(dtype)
    for tensor in (whole, whole.T, whole[1::2, ::3], whole[:1].expand(4, 8), whole[:0]):
        again = trip(tensor)
        assert (again.dtype, again.shape, bits(again)) == (dtype, tensor.shape, bits(tensor))


def test_odd_tensors():
    z = torch.tensor([1 + 2j, 3 - 1j])
    image = torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last)
    quantized = torch.quantize_per_tensor(torch.tensor([0.5, 1.5]), 0.5, 1, torch.qint8)
    values = [z.conj(), z.conj().imag, z, torch.tensor(True), image, quantized]
    again = trip(values)
    assert all(torch.equal(a, b) for a, b in zip(again, values, strict=True))
    assert again[0].is_conj() and again[4].stride() == image.stride()
    again[2].zero_()
    assert not again[0].any() and not again[1].any()
    meta, constants = trip([torch.empty(2, 3, device="meta"), [torch.half, torch.relu, z.shape]])
    assert meta.is_meta and meta.shape == (2, 3) and constants == [torch.half, torch.relu, z.shape]


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
def test_sparse_layouts(layout):
    block = (2, 2) if layout.startswith("b") else None
    sparse = torch.eye(4).to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=block)
    again = trip(sparse.requires_grad_())
    assert again.layout == sparse.layout and again.requires_grad
    assert torch.equal(again.detach().to_dense(), torch.eye(4))


def test_an_uncoalesced_gradient_stays_so():
    table = nn.Embedding(4, 2, sparse=True)
    table(torch.tensor([1, 1, 3])).sum().backward()
    grad = trip(table).weight.grad
    assert not grad.is_coalesced() and grad._indices().tolist() == [[1, 1, 3]]


def test_gradients_classes_and_attributes():
    weight, frozen = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2), requires_grad=False)
    loss = (weight * 3).sum()
    loss.backward()
    marked = torch.ones(2).as_subclass(Marked)
    marked.note = weight.owner = [weight]
    weight, grad, frozen, loss, marked = trip([weight, weight.grad, frozen, loss, marked])
    assert type(weight) is type(frozen) is nn.Parameter and type(marked) is Marked
    assert weight.requires_grad and weight.is_leaf and not frozen.requires_grad
    assert weight.grad is grad and grad.tolist() == [3, 3] and loss.item() == 6
    assert marked.note is weight.owner and marked.note[0] is weight


def test_tied_weights_and_views_are_stored_once():
    model = nn.Sequential(nn.Embedding(100, 100), nn.Linear(100, 100, bias=False))
    model[1].weight = model[0].weight
    values = [model, model.state_dict(), model[0].weight.data[3], model[0].weight.detach().numpy()]
    assert stored_bytes(values) < 45_000
    model, weights, row, array = trip(values)
    assert model[0].weight is model[1].weight
    row.fill_(7)
    assert model[1].weight[3, 0] == weights["0.weight"][3, 1] == array[3, 2] == 7


def test_a_small_view_does_not_drag_its_storage_along():
    assert stored_bytes(torch.zeros(1_000_000)[5:7]) < 500


def test_views_of_different_widths_stay_aligned():
    whole = torch.arange(8, dtype=torch.int32)
    raw, numbers = trip([whole.view(torch.uint8)[3:10], whole[1:4]])
    raw[1] = 9
    assert numbers.tolist() == [9, 2, 3]


def test_a_small_tensor_can_still_be_resized():
    assert trip(torch.ones(2)).resize_(1000)[:2].tolist() == [1, 1]


def test_a_tensor_over_shared_memory_stays_over_it():
    segment = SharedMemory(create=True, size=32)
    tensor = torch.from_numpy(np.ndarray(4, np.float32, segment.buf, offset=8))
    tensor, again = trip([tensor, segment])
    segment.unlink()
    again.unlink()
    tensor[1] = 2.5
    assert np.ndarray(8, np.float32, again.buf)[3] == 2.5


def test_optimizer_state_keeps_each_leaf_and_drives_the_model():
    model = nn.Linear(2, 1, bias=False)
    optimizer, adam = Momentum(model.parameters()), torch.optim.Adam(model.parameters())
    model(torch.ones(2)).backward()
    optimizer.step()
    adam.state[model.weight]["step"] = 3
    model, optimizer, adam = trip([model, optimizer, adam])
    state = optimizer.state[model.weight]
    assert (state["n"], state["pair"], optimizer.calls) == (1.5, (1, None), 1)
    assert optimizer.defaults == {"betas": (0.9, None)}
    assert type(adam.state[model.weight]["step"]) is int
    before = model.weight.clone()
    optimizer.step()
    assert torch.equal(model.weight, before - 1)


@pytest.mark.slow
def test_training_goes_on_bit_for_bit_in_a_new_process(tmp_path):
    script = """
        import sys, warnings, torch, snapshot
        from torch import nn
        warnings.filterwarnings("error", message=".*lr_scheduler.*")

        def train(model, optimizer, scheduler):
            for _ in range(3):
                batch = torch.randn(8, 4)
                def closure():
                    optimizer.zero_grad()
                    loss = model(batch).square().mean()
                    loss.backward()
                    return loss
                optimizer.step(closure)
                scheduler.step()

        def make(kind):
            model = nn.Sequential(nn.Linear(4, 9), nn.BatchNorm1d(9), nn.Dropout(), nn.Linear(9, 1))
            optimizer = kind(model.parameters(), lr=0.01)
            return model, optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 0.9**n)

        if sys.argv[1] == "start":
            runs = [make(torch.optim.AdamW), make(torch.optim.LBFGS)]
            for run in runs:
                train(*run)
            snapshot.save(runs, "runs")
        else:
            runs = snapshot.load("runs")
        for run in runs:
            train(*run)
            print([value.tolist() for value in run[0].state_dict().values()], run[2].get_last_lr())
    """
    assert run_script(tmp_path, script, "start") == run_script(tmp_path, script, "resume")


def test_a_scheduler_brings_no_bytecode_and_does_not_warn():
    optimizer = torch.optim.SGD(nn.Linear(1, 1).parameters())
    scheduler = trip(torch.optim.lr_scheduler.StepLR(optimizer, 1))
    reader, header = stored(scheduler)
    assert header["bytecode"] == []
    scheduler = loaded(reader, header)
    with warnings.catch_warnings(action="error"):
        scheduler.optimizer.step()
        scheduler.step()


def test_a_new_hook_does_not_displace_a_restored_one(monkeypatch):
    monkeypatch.setattr(torch.utils.hooks.RemovableHandle, "next_id", 0)
    layer = nn.Identity()
    layer.register_forward_hook(double)
    saved = stored(layer)
    torch.utils.hooks.RemovableHandle.next_id = 0  # As in a new process.
    again = loaded(*saved)
    again.register_forward_hook(double)
    assert again(torch.ones(1)) == 4


def test_reports_spell_a_modules_members_as_python_does():
    model = nn.ModuleDict({"body": nn.Sequential(nn.Linear(1, 1)), "my-head": nn.Linear(1, 1)})
    model["body"][0].weight.register_hook(print)
    model["my-head"].feed = (n for n in range(1))
    assert [loss.path for loss in encode(model).losses] == ["body[0].weight"]
    assert list(problems(model)) == ["['my-head'].feed"]


def test_a_decorated_holder_leaves_its_optimizer_shared_under_deepcopy():
    @snapshot.serializable
    class Agent:
        optimizer = None

    agent = Agent()
    agent.optimizer = torch.optim.SGD(nn.Linear(1, 1).parameters())
    agent, optimizer = copy.deepcopy([agent, agent.optimizer])
    assert agent.optimizer is optimizer


@pytest.mark.parametrize(
    "where",
    [
        "meta",
        torch.device("meta"),
        {"cpu": "meta"},
        lambda s, _: torch.UntypedStorage(device="meta"),
    ],
)
def test_map_location_takes_torchs_forms(where):
    layer = nn.Linear(2, 3)
    layer(torch.ones(2)).sum().backward()
    layer, empty, array = trip([layer, torch.ones(0), np.ones(2)], map_location=where)
    assert layer.weight.is_meta and layer.weight.grad.is_meta and empty.is_meta
    assert layer.weight.shape == (3, 2) and array.tolist() == [1, 1]


def test_a_device_that_is_not_there_is_named_with_the_remedy():
    with pytest.raises(snapshot.RestoreError, match=r'cuda:63.*map_location="cpu"'):
        trip(torch.ones(1), map_location="cuda:63")


def test_device_memory_goes_through_a_bounded_buffer(monkeypatch):
    """The path that CUDA tensors take, with the CPU as the device."""
    from snapshot.codec.readers import Blobs
    from snapshot.codec.types.tensors import upload

    view_of = tensors.view_of
    monkeypatch.setattr(tensors, "view_of", lambda tensor, on_device: view_of(tensor, True))
    large = torch.arange(3 * PIECE_BYTES // 4 + 2, dtype=torch.int32).view(2, -1)
    values = [large, large[1, 5:9], large.clone()[:, ::2], torch.arange(9).view(3, 3)[1:, 1]]
    blobs = encode(values).blobs
    assert max(len(piece) for blob in blobs for piece in blob_pieces(blob)) == PIECE_BYTES
    again = trip(values)
    assert all(torch.equal(a, b) for a, b in zip(again, values, strict=True))
    again[1].zero_()
    assert again[0][1, 5] == 0
    uploaded = upload(Blobs(MemoryReader(blobs), None), 2, torch.device("cpu"))
    assert torch.equal(uploaded.view(torch.int32), large.flatten())

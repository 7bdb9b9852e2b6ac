"""Objects of compiled classes that pickle restores."""

import mujoco
import torch

import snapshot
from tests.processes import run_script


class Measured(torch.Tensor):
    __slots__ = ("unit",)


class Weight(torch.nn.Parameter):
    __slots__ = ("unit",)


def test_a_tensor_keeps_its_slots(tmp_path):
    def make(unit):
        tensors = [torch.ones(3).as_subclass(Measured), Weight(torch.ones(2))]
        for tensor in tensors:
            tensor.unit, tensor.note = unit, "kept"
        return tensors

    snapshot.save(make("m"), tmp_path / "saved")
    for into in (None, make("s")):
        loaded = snapshot.load(tmp_path / "saved", into=into, restore_rng=False)
        assert [(each.unit, vars(each)) for each in loaded] == [("m", {"note": "kept"})] * 2


def test_a_bound_method_of_a_pybind11_object(tmp_path):
    snapshot.save(mujoco.MjModel.from_xml_string("<mujoco/>").body, tmp_path / "saved")
    script = "import snapshot; print(snapshot.load('saved')(0).name)"
    assert run_script(tmp_path, script) == "world\n"

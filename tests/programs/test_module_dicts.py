"""Scripts that hold the dict of a module, by their own code or through `torch.compile`."""

import sys
from types import ModuleType

import pytest

import snapshot
from snapshot.core.program_names import program_roles
from snapshot.pipeline.info import catalog_of
from snapshot.storage import open_snapshot
from tests.programs.resuming import resumes_exactly

EVOLVED_CODE = """
import tuning
own, options, loaded, space = globals(), vars(tuning), sys.modules, {"total": 1}
exec("total += 1", space)
for step in store.range(8, every=2):
    maybe_die(step)
    options["rate"] += 1
    exec(f"total = abs(total * {step} - len('abc'))", space)
print(space["total"], tuning.rate, own is globals(), options is vars(tuning), loaded is sys.modules)
"""

COMPILED = """
import torch
torch.manual_seed(0)

@torch.compile(backend="eager")
def update(weights):
    weights = torch.tanh(weights) * len(weights)
    torch._dynamo.graph_break()
    return weights + torch.rand(2)

def steps_of(store):
    run = store.load_or(lambda: [torch.ones(2)])
    for step in store.steps(run, 8, every=2):
        maybe_die(step)
        run[0] = update(run[0])
        if step == 1:
            torch.compiler.reset()
    return run[0].tolist()

weights = update(torch.ones(2))
for number in store.range(4, every=2):
    weights = update(weights.double())
result = steps_of(snapshot.Store(store.path + "-steps"))
print(list(store.load()), weights.tolist(), result)
"""


def test_a_namespace_of_exec_resumes_and_a_modules_dict_stays_its_own(tmp_path):
    (tmp_path / "tuning.py").write_text("rate = 0")
    assert resumes_exactly(tmp_path, EVOLVED_CODE).endswith(" 8 True True True")


@pytest.mark.slow
def test_what_the_compiler_puts_among_the_globals_is_not_state(tmp_path):
    assert resumes_exactly(tmp_path, COMPILED).startswith("['EDITED', 'weights', 'number'] ")
    for store in "store", "store-steps":
        catalog = catalog_of(open_snapshot(str(tmp_path / store)))
        assert not [name for name in program_roles(catalog.nodes[0].header) if name.name[0] == "_"]


def test_a_load_into_an_object_never_overwrites_a_module(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tuning", module := ModuleType("tuning"))
    snapshot.save({"space": {"rate": 1}}, tmp_path / "s")
    live = snapshot.load(tmp_path / "s", into={"space": vars(module)})
    assert live == {"space": {"rate": 1}} and module.__name__ == "tuning"
    with pytest.raises(snapshot.RestoreError, match="dict cannot be overwritten"):
        snapshot.load(tmp_path / "s", into=vars(module))
    assert module.__name__ == "tuning"

"""Scripts that hold what belongs to the process: a module's dict, a stream, the environment."""

import keyword
import sys
from types import ModuleType

import pytest

import snapshot
from snapshot.core.program_names import program_roles
from snapshot.pipeline.info import catalog_of
from snapshot.storage import open_snapshot
from tests.programs.resuming import killed, resumes_exactly, run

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


def test_a_saved_dict_of_a_module_is_warned_of(tmp_path):
    with pytest.warns(snapshot.SnapshotAdvice, match=r"copied-state: \['space'\].*module keyword"):
        snapshot.save({"space": vars(keyword)}, tmp_path / "s")
    assert not snapshot.save({"space": dict(vars(keyword))}, tmp_path / "s").warnings


def test_a_tee_still_writes_to_the_terminal_and_its_log(tmp_path):
    source = """
        class Tee:
            def __init__(self, stream):
                self.terminal, self.log = stream, open("log", "a")
            def write(self, text):
                self.terminal.write(text), self.log.write(text)
            def flush(self):
                self.terminal.flush(), self.log.flush()

        out = sys.stdout = Tee(sys.stdout)
        err = sys.stderr = Tee(sys.stderr)
        total = 0
        for step in store.range(8, every=2):
            maybe_die(step)
            total += step
        print("total", total)
    """
    assert resumes_exactly(tmp_path, source) == "total 28"
    assert (tmp_path / "log").read_text().count("total 28") == 2


def test_the_environment_and_the_arguments_stay_todays(tmp_path, monkeypatch):
    source = """
        class Job: pass
        job = Job()
        job.env, job.command = os.environ, sys.argv
        for step in store.range(8, every=2):
            maybe_die(step)
        print(job.env is os.environ, job.env["TOKEN"], sys.argv[2:], job.command[2:])
    """
    monkeypatch.setenv("TOKEN", "old secret")
    killed(tmp_path, source, 5)
    assert not any(b"old secret" in each.read_bytes() for each in tmp_path.rglob("*.pack"))
    monkeypatch.setenv("TOKEN", "new")
    assert run(tmp_path, source, "again") == "True new ['again'] ['die-at-5']"


def test_captured_output_goes_on_in_the_same_buffer(tmp_path):
    source = """
        import contextlib, io
        with contextlib.redirect_stdout(io.StringIO()) as buffer:
            for step in store.range(8, every=2):
                maybe_die(step)
                print(step, end="")
        print(buffer.getvalue())
    """
    assert resumes_exactly(tmp_path, source) == "01234567"

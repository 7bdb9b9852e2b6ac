"""One program with several stores: phases, sweeps and rounds."""

import pytest

from tests.programs.resuming import resumes_exactly, run

HEAD = """
class Model:
    def __init__(self):
        self.total = 0

def train(model, name, stop, done=0):
    for step in snapshot.Store(f"{store.path}-{name}").range(stop, every=2, exclude=["stop"]):
        maybe_die(done + step)
        model.total += step + 1

def warned(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    print([str(each.message) for each in caught])
"""

ROUNDS = """
models = {"a": Model(), "b": Model()}
for round in range(3):
    for number, (name, model) in enumerate(models.items()):
        train(model, f"{name}{round}", 4, done=8 * round + 4 * number)
    models["a"].total += models["b"].total
print({name: model.total for name, model in models.items()})
"""

SWEEP = """
models = {{}}
def sweep():
    {local}
    for name in "ab" if EDITED else "b":
        models[name] = {make}
        {train}
    assert [each.total for each in models.values()] == [10] * len(models)
warned(sweep)
"""
FORMS = {
    "range": {"make": "Model()", "train": "train(models[name], name, 4)"},
    "steps": {
        "make": "(own := snapshot.Store(name)).load_or(Model)",
        "train": "for step in own.steps(models[name], 4): models[name].total += step + 1",
    },
}


def test_rounds_that_each_have_a_store_resume_exactly(tmp_path):
    assert resumes_exactly(tmp_path, HEAD + ROUNDS, step=15) == "{'a': 90, 'b': 30}"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("is_global", [True, False])
def test_a_sweep_gains_a_run_before_the_others(tmp_path, form, is_global):
    source = HEAD + SWEEP.format(local="" if is_global else "models = {}", **FORMS[form])
    assert run(tmp_path, source) == run(tmp_path, source) == "[]"
    printed = run(tmp_path, source, "edited")
    if is_global:
        assert "__main__:models" in printed and "undoes the later changes" in printed
    else:
        assert printed == "[]"


def test_a_global_that_a_sweep_assigns_for_each_run_gets_no_warning(tmp_path):
    source = """
totals = []
for name in "ab" if EDITED else "b":
    model = Model()
    train(model, name, 4)
    totals.append(model.total)
print(totals)
"""
    assert run(tmp_path, HEAD + source) == "[10]"
    assert run(tmp_path, HEAD + source, "edited") == "[10, 10]"

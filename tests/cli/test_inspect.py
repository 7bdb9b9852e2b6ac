import dataclasses

import numpy as np
import pytest
import ray
import torch

import snapshot
from tests.inspection.subjects import Box, Solver, make_trainer


def by_path(node):
    found = {node["path"]: node}
    for member in node.get("members", ()):
        found |= by_path(member)
    return found


def test_types_shapes_sizes_and_small_values(run, saved):
    model = torch.nn.Module()
    model.fc = torch.nn.Linear(32, 16)
    value = Box(
        model=model, trainer=make_trainer({}), lr=0.25, hidden=(64, 64), blob=bytes(1 << 17)
    )
    value.me = value
    file = saved(value, metadata={"reward": 1.5})
    result = run("inspect", file)
    assert result.line("metadata") == "metadata reward=1.5"
    assert result.line("weight").endswith("weight Parameter 2.0 KiB float32 [16, 32]")
    assert result.line("fc").endswith("Linear 2.1 KiB")
    assert result.line("trainer").endswith("product tests.inspection:make_trainer 32 B")
    assert result.line("lr").endswith("float 0.25")
    assert result.line("hidden").endswith("tuple (64, 64)")
    assert result.line("blob").endswith("bytes 128.0 KiB")
    assert result.line("me").endswith("same as <root>")
    assert "_forward_hooks" not in result.out
    assert "_forward_hooks" in run("inspect", file, "--internals").out


def test_a_compiled_module_shows_the_module_inside(run, saved):
    file = saved(Box(model=torch.compile(torch.nn.Linear(2, 3), backend="eager")))
    assert run("inspect", file).line("weight").endswith("float32 [3, 2]")


def test_json(run, saved):
    shared = np.ones((2, 3), np.float32)
    value = Box(a=[shared, shared], nan=float("nan"), text="x" * 1000, big=10**5000, none=None)
    answer = run("inspect", "--json", saved(value, metadata={"loss": float("inf")})).json
    fields = [field.name for field in dataclasses.fields(snapshot.SnapshotInfo)]
    assert list(answer) == [*fields, "tree"]
    assert answer["metadata"] == {"loss": "Infinity"}
    nodes = by_path(answer["tree"])
    array = {"kind": "array", "type": "numpy.ndarray", "dtype": "float32", "shape": [2, 3]}
    assert nodes["a[0]"] == {"path": "a[0]", **array, "device": None, "bytes": 24}
    assert nodes["a[1]"]["same_as"] == "a[0]"
    assert (nodes[""]["type"], nodes[""]["bytes"]) == ("tests.inspection.subjects.Box", 24)
    assert (nodes["nan"]["value"], nodes["none"]["value"]) == ("NaN", None)
    assert nodes["text"]["preview"].startswith("'xxx") and "bits" in nodes["big"]["preview"]


def test_path_depth_and_limit(run, saved):
    file = saved({"members": [Box(inner=Box(n=n)) for n in range(100)]})
    tree = run("inspect", file, "['members']", "--depth", 1, "--limit", 3, "--json").json["tree"]
    assert list(by_path(tree)) == ["['members']", *(f"['members'][{n}]" for n in range(3))]
    assert (tree["omitted"], tree["members"][0]["omitted"]) == (97, 1)
    assert run("inspect", file, "--path", "['members'][42].inner").line("n").endswith("int 42")
    assert "... 75 more" in run("inspect", file).out
    assert len(by_path(run("inspect", file, "-d9", "-n0", "--json").json["tree"])) == 302


def test_a_large_tree_is_cut_short_by_default(run, saved):
    file = saved([[[Box(n=n) for n in range(20)] for _ in range(20)] for _ in range(20)])
    assert 150 < len(run("inspect", file).out.splitlines()) < 200


def test_actors_and_refs(run, saved, cluster):
    solver = Solver.options(max_restarts=2).remote(0)
    file = saved(Box(solvers=[solver, solver], noise=ray.put(np.zeros(7)), kind=Solver))
    result = run("inspect", file)
    assert "actor Solver" in result.line("max_restarts=2")
    assert result.line("weights").endswith("800 B float64 [100]")
    assert "ref ndarray" in result.line("noise") and result.line("noise").endswith("float64 [7]")
    assert "actor-class Solver" in result.line("kind")
    answer = run("inspect", file, "--json").json
    (actor,) = answer["actors"]
    assert (actor["path"], actor["class_name"], actor["guarantee"]) == (
        "solvers[0]",
        "Solver",
        "cut",
    )
    nodes = by_path(answer["tree"])
    assert nodes["solvers"]["bytes"] == nodes["solvers[0]"]["bytes"] == actor["total_bytes"]
    assert nodes["solvers[1]"]["same_as"] == nodes["solvers[0].helper.owner"]["same_as"]


def test_a_tuple_of_one_is_spelled_as_in_python(run, saved):
    assert run("inspect", saved(Box(shape=(1,)))).line("shape").endswith("(1,)")


def test_the_warnings_the_actors_and_the_largest_values_come_first(run, saved, cluster):
    hooked = [torch.ones(1, requires_grad=True) for _ in range(3)]
    for each in hooked:
        each.register_hook(print)
    value = Box(
        **{f"settings{n}": {f"option{k}": k for k in range(24)} for n in range(8)},
        team=[[Box(solver=Solver.remote(n))] for n in range(2)],
        deep=[[[{"table": np.zeros(1 << 16), "rng": np.random.RandomState(0)}]]],
        replay=[np.zeros(100) for _ in range(50)],
        hooked=hooked,
    )
    with pytest.warns(snapshot.SnapshotWarning):
        file = saved(value)
    _, warned, actors, largest, tree = run("inspect", file).out.split("\n\n")
    assert warned.startswith("not saved  hooked[0]: ") and warned.endswith("(and 2 other paths)")
    assert [line.split()[0] for line in actors.splitlines()[1:]] == [
        "team[0][0].solver",
        "team[1][0].solver",
    ]
    assert [line.split()[:4] for line in largest.splitlines()[1:3]] == [
        ["deep[0][0][0]['table']", "ndarray", "512.0", "KiB"],
        ["replay", "list", "39.1", "KiB"],
    ]
    assert "option0=0 option1=1" in tree and "option23" not in tree and "has_gauss" not in tree
    assert "option23" in run("inspect", file, "settings0").out
    assert "option23" in run("inspect", file, "--depth", 2).out
    first = run("inspect", file, "--json").json["tree"]["largest"][0]
    assert (first["path"], first["bytes"]) == ("deep[0][0][0]['table']", 8 << 16)


def test_the_first_member_of_a_population_stands_for_the_rest(run, saved):
    file = saved([Box(weights=np.zeros(3), number=n) for n in range(10)])
    assert run("inspect", file).line("number").endswith("int 0")

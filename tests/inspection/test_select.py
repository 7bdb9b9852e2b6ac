import collections
import random
import re
import sys
import types

import numpy as np
import pytest
import ray
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import snapshot
from snapshot.storage import CHUNK_BYTES
from tests.inspection.subjects import (
    Box,
    Cached,
    Foreign,
    Role,
    Slotted,
    Solver,
    Transition,
    make_trainer,
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.snapshot"


def selected(file, value, path, **options):
    snapshot.save(value, file)
    return snapshot.load(file, select=path, **options)


def flip(file, array):
    data = bytearray(file.read_bytes())
    data[data.index(array.tobytes()[:64])] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    ("holder", "path"),
    [
        (lambda x: x, ""),
        (lambda x: x, "<root>"),
        (lambda x: [0, (x,)], "[1][0]"),
        (lambda x: [0, x], "[-1]"),
        (lambda x: {"a": {"it's]": x}}, """['a']["it's]"]"""),
        (lambda x: {(1, "b"): x}, "[1,'b']"),
        (lambda x: {np.int64(7): x}, "[7]"),
        (lambda x: {np.str_("k"): x}, "['k']"),
        (lambda x: {Role.MAIN: 0, Role.EXPLOITER: x}, "[Role.EXPLOITER]"),
        (lambda x: {Box(): 0, Box(): x}, "[<Box 2>]"),
        (lambda x: Box(a=Slotted(x)), "a.weights"),
        (lambda x: Cached(x), "weights"),
        (lambda x: Transition(0, x), "action"),
        (lambda x: Transition(0, x), "[1]"),
        (lambda x: collections.deque([0, x], maxlen=3), "[1]"),
        (lambda x: collections.OrderedDict(a=x), "['a']"),
        (lambda x: collections.defaultdict(list, a=x), "['a']"),
        (lambda x: collections.UserDict(a=x), "['a']"),
        (lambda x: types.SimpleNamespace(a=x), "a"),
        (lambda x: Foreign(x), "table"),
        (lambda x: make_trainer({"table": x}), "__args__[0]['table']"),
        (lambda x: np.array([None, x], object), "[1]"),
        (lambda x: lambda: x, "__closure__[0].cell_contents"),
    ],
)
def test_select_and_arrays_take_the_same_path(file, holder, path):
    array = np.arange(100.0)
    np.testing.assert_array_equal(selected(file, holder(array), path), array)
    np.testing.assert_array_equal(snapshot.arrays(file)[path], array)


@pytest.mark.parametrize(
    "holder",
    [
        lambda x: Box(a=[0, {"k": x}]),
        lambda x: {Role.MAIN: Transition(0, x)},
        lambda x: {(1, None): Slotted(x)},
        lambda x: Foreign(Cached(x)),
        lambda x: torch.nn.Sequential(torch.nn.ModuleDict({"my-head": _module_with(x)})),
        lambda x: collections.OrderedDict(a=collections.deque([x])),
    ],
)
def test_the_path_in_an_error_is_the_path_of_an_array_in_that_place(file, holder):
    (problem,) = snapshot.check(holder(n for n in range(3)))
    snapshot.save(holder(np.ones(2)), file)
    assert list(snapshot.arrays(file)) == [problem.path]


def _module_with(extra):
    module = torch.nn.Module()
    module.extra = extra
    return module


@pytest.mark.parametrize(
    "value", [None, True, -(2**70), 1.5, "\ud800é", b"b", bytearray(b"a"), "s" * 70_000, {1, 2}, ()]
)
def test_plain_values(file, value):
    result = selected(file, {"other": np.ones(1000), "it": value}, "['it']")
    assert (type(result), result) == (type(value), value)


plain = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.frozensets(st.integers(), max_size=2),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=3) | st.integers() | st.binary(max_size=2), inner)
    ),
    max_leaves=12,
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(value=plain, data=st.data())
def test_select_equals_indexing(tmp_path_factory, value, data):
    path, expected = "", value
    while isinstance(expected, list | tuple | dict) and expected and data.draw(st.booleans()):
        keys = list(expected) if isinstance(expected, dict) else range(len(expected))
        key = data.draw(st.sampled_from(keys))
        path, expected = f"{path}[{key!r}]", expected[key]
    assert selected(tmp_path_factory.getbasetemp() / "plain", value, path) == expected


def test_identity_cycles_and_shared_memory_hold_within_the_selection(file):
    flat = np.arange(1000.0)
    inner = Box(flat=flat, layer=flat[100:200].reshape(10, 10).T, pair=([],))
    inner.me = inner
    inner.pair[0].append(inner.pair)
    result = selected(file, [np.ones(500), inner], "[1]")
    assert result.me is result and result.pair[0][0] is result.pair
    result.flat[101] = -1
    assert result.layer[1, 0] == -1


def test_a_link_of_a_chain_too_deep_for_recursion(file):
    chain = None
    for number in range(20_000):
        chain = Box(next=chain, number=number)
    link, count = selected(file, chain, "next.next"), 0
    while link is not None:
        link, count = link.next, count + 1
    assert count == 19_998


def test_recipes_and_hooks_run_for_the_selection(file):
    trainer = make_trainer({"lr": 0.5})
    trainer.weights += 2
    value = Box(trainer=trainer, cached=Cached(1))
    result = selected(file, value, "trainer")
    assert (result.config, list(result.weights)) == ({"lr": 0.5}, [2] * 4)
    assert not result.lock.locked()
    assert list(snapshot.load(file, select="trainer.weights")) == [2] * 4
    assert snapshot.load(file, select="cached").cache == "rebuilt"


@pytest.mark.slow
def test_a_selected_model_and_optimizer_train_on_alike(file):
    def step(run):
        run.optimizer.zero_grad()
        run.model.body(torch.ones(3)).square().sum().backward()
        run.optimizer.step()

    model = torch.nn.Module()
    model.body = torch.nn.Sequential(torch.nn.Linear(3, 2))
    run = Box(model=model, optimizer=torch.optim.Adam(model.parameters()))
    step(run)
    copy = selected(file, [torch.ones(9), run], "[1]")
    for path in (
        "[1].model.body[0].weight",
        "[1].model.body.0.weight",
        "[1].model.body[-1].weight",
    ):
        weight = snapshot.load(file, select=path)
        assert type(weight) is torch.nn.Parameter and torch.equal(weight, model.body[0].weight)
    step(run), step(copy)
    assert torch.equal(copy.model.body[0].weight, model.body[0].weight)


def test_only_the_names_that_it_uses_must_exist(file, monkeypatch):
    module = types.ModuleType("soon_gone")
    module.Gone = type("Gone", (), {"__module__": "soon_gone"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "soon_gone", module)
        holder = module.Gone()
        holder.kept, holder.gone = Box(n=1), module.Gone()
        snapshot.save(holder, file)
    assert snapshot.load(file, select="kept").n == 1
    with pytest.raises(snapshot.RestoreError, match="soon_gone:Gone"):
        snapshot.load(file, select="gone")
    assert type(snapshot.load(file, select="gone", renames={"soon_gone:Gone": Box})) is Box


@pytest.mark.parametrize("rows_of", [list, lambda matrix: [row.copy() for row in matrix]])
def test_only_the_chunks_that_it_needs_are_read(file, rows_of):
    matrix = np.random.default_rng(0).integers(2**63, size=(8, CHUNK_BYTES // 4))
    rows = rows_of(matrix)
    snapshot.save({"rows": rows, "whole": rows[0].base}, file)
    flip(file, matrix[6])
    np.testing.assert_array_equal(snapshot.load(file, select="['rows'][3]"), matrix[3])
    np.testing.assert_array_equal(snapshot.arrays(file)["['rows'][3]"], matrix[3])
    with pytest.raises(snapshot.CorruptError, match="fails its checksum"):
        snapshot.load(file, select="['rows'][6]")
    with pytest.raises(snapshot.CorruptError, match="fails its checksum"):
        snapshot.arrays(file)["['rows'][6]"]


def test_paths_lead_into_stashed_policies(file, cluster):
    policies = snapshot.PolicyMap(1)
    for number in range(3):
        policies[f"p{number}"] = Box(
            w=np.full(500, number), cached=Cached(number), big=b"x" * 10**5
        )
    policy = selected(file, {"policies": policies}, "['policies']['p1']")
    assert (type(policy), policy.w[0], policy.cached.cache) == (Box, 1, "rebuilt")
    assert snapshot.load(file, select="['policies']['p0'].cached").weights == 0
    assert snapshot.load(file, select="['policies']['p0'].big") == b"x" * 10**5
    assert snapshot.load(file, select="['policies']['p2'].w")[0] == 2
    assert snapshot.load(file, select="['policies']")["p1"].w[0] == 1
    assert snapshot.arrays(file)["['policies']['p1'].w"][0] == 1


def test_a_shared_replay_buffer(file):
    buffer = snapshot.SharedReplayBuffer(8, {"obs": {"shape": (2,)}})
    buffer.add(obs=[7, 9])
    copy = selected(file, Box(other=np.ones(99), buffer=buffer), "buffer")
    rows = copy.get_all_transitions()["obs"].tolist()
    buffer.close(), copy.close()
    assert rows == [[7, 9]]


def test_the_callers_generators_are_left_alone(file):
    snapshot.save([1], file)
    random.random()
    before = random.getstate()
    snapshot.load(file, select="[0]")
    assert random.getstate() == before


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("pairs[1].solvr.w", r"pairs\[1\] \(.*Box\) has no \.solvr, but has \.solver, \.env"),
        ("pairs[2]", r"pairs \(list\) has no \[2\], but has \[0\] to \[1\]"),
        ("many['k77x']", r"has \['k77'\], .* and 88 more"),
        ("pairs[0].env.x", r"pairs\[0\]\.env \(int\) has no members"),
    ],
)
def test_a_missing_path_says_how_far_it_got(file, path, said):
    value = Box(pairs=[Box(env=1, solver=2) for _ in "ab"], many={f"k{n}": n for n in range(100)})
    with pytest.raises(snapshot.RestoreError, match=said):
        selected(file, value, path)


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("a[", "never closed"),
        ("a..b", "cannot be read from '..b' on"),
        ("a[b]", "'b' is not a number"),
        ("a b", "cannot be read from ' b' on"),
        ("[print(1)]", "'print(1)' is not a number"),
        (".a", "cannot be read from '.a' on"),
    ],
)
def test_a_malformed_path_is_refused(file, path, said):
    with pytest.raises(ValueError, match=re.escape(said)):
        selected(file, Box(a=1), path)


def test_paths_pass_through_actors_and_refs(file, cluster):
    first = Solver.remote(0)
    second = Solver.remote(1, peer=first)
    # The original holds its name, so a load that started a copy of it would fail.
    named = Solver.options(name="not-selected").remote(2)
    value = Box(named=named, solvers=[second], noise=ray.put({"table": np.arange(5)}))
    weights = ray.get(first.get.remote("weights"))

    solver = selected(file, value, "solvers[0]")
    peer = ray.get(solver.get.remote("peer"))
    assert peer != first
    np.testing.assert_array_equal(ray.get(peer.get.remote("weights")), weights)
    np.testing.assert_array_equal(snapshot.load(file, select="solvers[0].peer.weights"), weights)
    np.testing.assert_array_equal(snapshot.arrays(file)["solvers[0].peer.weights"], weights)
    assert list(ray.get(snapshot.load(file, select="noise"))["table"]) == [0, 1, 2, 3, 4]
    assert list(snapshot.load(file, select="noise['table']")) == [0, 1, 2, 3, 4]
    assert list(snapshot.load(file, select="named.helper.table")) == [0, 1, 2]
    with pytest.raises(snapshot.RestoreError, match=r"refers back to the actor.*'named'"):
        snapshot.load(file, select="named.helper")
    with pytest.raises(snapshot.RestoreError, match="not-selected"):
        snapshot.load(file)

"""`state_dict` and `export --state-dict`, against what each module's own `state_dict()` gives."""

import copy
import sys
import zipfile

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.nn.utils import parametrizations, prune

import snapshot
from registry import Registrar
from tests.cli.conftest import run, saved  # noqa: F401
from tests.compat.corpus import FIXTURES
from tests.inspection.subjects import Box
from tests.processes import run_script

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*[Ss]parse:UserWarning")

registrar = Registrar("tests.state_dict")


def mlp():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 2, False))
    model(torch.randn(5, 3)).sum().backward()
    return model


def holding(**members):
    module = nn.Module()
    for name, each in members.items():
        if type(each) is torch.Tensor:
            module.register_buffer(name, each)
        else:
            setattr(module, name, each)
    return module


def tied():
    layer = nn.Linear(3, 3)
    module = holding(table=nn.Embedding(5, 3), head=nn.Linear(3, 5), a=layer, b=layer)
    module.head.weight = module.table.weight
    return module


def with_gaps():
    module = holding(first=torch.rand(2), late=nn.Parameter(torch.rand(2)))
    module.register_buffer("cache", torch.rand(2), persistent=False)
    module.register_buffer("no_buffer", None)
    module.register_module("no_module", None)
    vars(module).update(plain=torch.rand(2), unregistered=[nn.Linear(1, 1)])
    return module


def views():
    base, complex_ = torch.rand(6, 8), torch.rand(3, dtype=torch.cfloat)
    return holding(
        turned=nn.Parameter(base.T),
        strided=base[1::2, ::3],
        expanded=torch.rand(1).expand(3, 2),
        channels_last=torch.rand(2, 3, 2, 2).to(memory_format=torch.channels_last),
        conjugate=complex_.conj(),
        negative=complex_.conj().imag,
        narrow=base.bfloat16().T,
        scalar=torch.tensor(2.5),
        empty=torch.zeros(0, 3),
    )


def dtypes():
    names = ["bool", "uint8", "int16", "uint32", "float16", "float64", "float8_e4m3fn", "complex32"]
    return holding(**{f"of_{name}": (torch.rand(3) * 9).to(getattr(torch, name)) for name in names})


def odd_names():
    names = ["0", "007", "my-layer", "it's", "é", "_orig_mod", "x" * 100]
    return holding(
        modules_=nn.ModuleDict({name: nn.Linear(1, 1) for name in names}),
        mixed=nn.ParameterList([torch.rand(2), "no tensor", torch.rand(1)]),
        named=nn.ParameterDict({"b": torch.rand(1), "a-b": torch.rand(1)}),
    )


def by_value():
    class Local(nn.Linear):
        _version = 7

    class Derived(Local):
        pass

    return Derived(2, 2)


class Norm(nn.BatchNorm2d):
    pass


@snapshot.serializable(transient=["scratch"])
class Declared(nn.Linear):
    pass


@registrar.recipe(get_state=nn.Module.state_dict, set_state=nn.Module.load_state_dict)
def product():
    return mlp()


MODULES = {
    "mlp": mlp,
    "bfloat16": lambda: mlp().bfloat16(),
    "tied": tied,
    "gaps": with_gaps,
    "views": views,
    "dtypes": dtypes,
    "names": odd_names,
    "sparse": lambda: holding(coo=torch.eye(3).to_sparse(), csr=torch.eye(3).to_sparse_csr()),
    "lstm": lambda: nn.LSTM(2, 3, 2, bidirectional=True),
    "transformer": lambda: nn.Transformer(4, 2, 1, 1, 8, batch_first=True),
    "norms": lambda: nn.Sequential(Norm(2), nn.InstanceNorm1d(2), nn.SyncBatchNorm(2)),
    "orthogonal": lambda: parametrizations.orthogonal(nn.Linear(3, 3)),
    "weight-norm": lambda: parametrizations.weight_norm(nn.Conv1d(2, 2, 1)),
    "spectral-norm": lambda: parametrizations.spectral_norm(nn.Linear(3, 3)),
    "old-weight-norm": lambda: nn.utils.weight_norm(nn.Linear(3, 3)),
    "old-spectral-norm": lambda: nn.Sequential(nn.utils.spectral_norm(nn.Linear(3, 3))),
    "pruned": lambda: prune.l1_unstructured(nn.Linear(3, 3), "weight", 0.5),
    "averaged": lambda: torch.optim.swa_utils.AveragedModel(mlp()),
    "not-a-wrapper": lambda: holding(module=mlp()),
    "graph": lambda: torch.fx.symbolic_trace(mlp()),
    "by-value": by_value,
    "declared": lambda: Declared(2, 2),
    "product": product,
    "no-tensors": nn.ReLU,
}


def assert_same(got, expected, metadata=True):
    assert list(got) == list(expected)
    for key, tensor in expected.items():
        assert (got[key].dtype, got[key].layout) == (tensor.dtype, tensor.layout), key
        assert got[key].shape == tensor.shape and not got[key].requires_grad, key
        assert bits(got[key]) == bits(tensor), key
    assert not metadata or got._metadata == expected._metadata


def bits(tensor):
    plain = tensor.to_dense().resolve_conj().resolve_neg()
    return plain.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).tolist()


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("name", MODULES)
def test_it_equals_the_modules_own(run, saved, tmp_path, name):  # noqa: F811
    module = MODULES[name]()
    file, expected = saved(Box(model=module)), module.state_dict()
    assert_same(snapshot.state_dict(file, "model"), expected)
    run("export", file, tmp_path / "out.pt", "--state-dict")
    for mmap in (False, True):
        assert_same(torch.load(tmp_path / "out.pt", weights_only=True, mmap=mmap), expected)


def test_tied_weights_are_one_tensor(run, saved, tmp_path):  # noqa: F811
    file = saved(tied())
    run("export", file, tmp_path / "out.pt", "--state-dict")
    for got in (snapshot.state_dict(file), torch.load(tmp_path / "out.pt", mmap=True)):
        assert got["head.weight"].data_ptr() == got["table.weight"].data_ptr()
    assert all(each.data_ptr() % 64 == 0 for each in got.values())
    assert zipfile.ZipFile(tmp_path / "out.pt").testzip() is None


def test_safetensors(run, saved, tmp_path):  # noqa: F811
    module, out = holding(tied=tied(), mlp=mlp().bfloat16()), tmp_path / "out.safetensors"
    answer = run("export", saved([module]), out, "--state-dict", "--json").json
    expected, got = module.state_dict(), safetensors.torch.load_file(out)
    assert (answer["path"], answer["arrays"]) == ("[0]", list(expected))
    assert got.keys() == expected.keys()
    assert_same({key: got[key] for key in expected}, expected, metadata=False)
    refused = run("export", saved(MODULES["sparse"]()), out, "--state-dict", "-f", status=2)
    assert "cannot hold coo (sparse_coo): name a .pt file" in refused.err


def test_wrappers_at_any_depth(saved):  # noqa: F811
    plain = holding(a=mlp(), b=mlp(), c=mlp())
    inner = holding(
        a=torch.compile(nn.DataParallel(plain.a)), b=checkpoint_wrapper(plain.b), c=plain.c
    )
    wrapped = nn.DataParallel(torch.compile(inner))
    file = saved(Box(plain=inner, wrapped=wrapped, again=torch.compile(inner)))
    assert_same(snapshot.state_dict(file), plain.state_dict())
    assert_same(snapshot.state_dict(file, "wrapped", unwrap=False), wrapped.state_dict())


def test_a_saved_state_dict_of_wrappers(saved):  # noqa: F811
    plain = holding(a=mlp(), b=mlp(), module=mlp())
    parts = {"a": torch.compile(plain.a), "b": checkpoint_wrapper(plain.b), "module": plain.module}
    weights = torch.compile(holding(**parts)).state_dict()
    assert_same(snapshot.state_dict(saved(weights)), plain.state_dict())
    assert_same(snapshot.state_dict(saved(weights), unwrap=False), weights)


class Forgetful(nn.Sequential):
    def __getstate__(self):
        return vars(self) | {"_modules": {"0": self[0]}}


def test_a_loss_that_the_save_recorded(saved):  # noqa: F811
    model = Forgetful(nn.Linear(1, 1), nn.Linear(1, 1))
    model[1].rng = torch.Generator()
    with pytest.warns(Warning, match="dropped-state"):
        file = saved(Box(model=model, again=[model], other=nn.Linear(1, 1)))
    for path in ("model", "again[0]"):
        with pytest.raises(snapshot.RestoreError, match=r"model\._modules is not saved"):
            snapshot.state_dict(file, path)
    with pytest.warns(snapshot.SnapshotWarning, match="is not saved"):
        assert list(snapshot.state_dict(file, "model", strict=False)) == ["0.weight", "0.bias"]
    assert list(snapshot.state_dict(file, "other")) == ["weight", "bias"]


def test_ddp_and_fsdp_of_one_rank():
    file = FIXTURES / "format-2" / "bytecode-distributed.snapshot"
    torch.manual_seed(0)
    for name in ("ddp", "fsdp"):
        assert_same(snapshot.state_dict(file, f"[{name!r}]"), nn.Linear(2, 2).state_dict())


def test_which_module_is_meant(saved):  # noqa: F811
    model = mlp()
    best = copy.deepcopy(model.state_dict())
    one = Box(head=model[3], loss=nn.MSELoss(), deep=[model], best=best, lr=1)
    assert_same(snapshot.state_dict(saved(one)), model.state_dict())
    assert_same(snapshot.state_dict(saved(one), "best"), best)
    assert_same(snapshot.state_dict(saved(one), "deep[0].1"), model[1].state_dict())
    with pytest.raises(snapshot.RestoreError, match=r"deep \(list\) is not a .*: deep\[0\]$"):
        snapshot.state_dict(saved(one), "deep")
    with pytest.raises(snapshot.RestoreError, match=r"2 torch modules.*: \['a'\], \['b'\].m$"):
        snapshot.state_dict(saved({"a": model, "b": Box(m=mlp())}))
    with pytest.raises(snapshot.RestoreError, match="holds no torch module"):
        snapshot.state_dict(saved([torch.ones(1)]))


def test_a_policy_of_a_policy_map(saved, cluster):  # noqa: F811
    league, models = snapshot.PolicyMap(capacity=1), [mlp(), product(), mlp()]
    expected = [copy.deepcopy(model.state_dict()) for model in models]
    league.update({f"p{number}": model for number, model in enumerate(models)})
    file = saved(league)
    for number, each in enumerate(expected):
        assert_same(snapshot.state_dict(file, f"['p{number}']"), each)


class Extra(nn.Linear):
    def get_extra_state(self):
        return 1


def renaming(module, state, prefix, metadata):
    state[prefix + "w"] = state.pop(prefix + "weight")


def hooked():
    module = nn.Linear(1, 1)
    module.register_state_dict_post_hook(renaming)
    return module


def overriding():
    class Local(nn.Linear):
        def state_dict(self, *args, **kwargs):
            return {}

    return type("Derived", (Local,), {})(1, 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:torch.quantize", "ignore:Typed")
@pytest.mark.parametrize(
    ("make", "said"),
    [
        (hooked, "has the state-dict hook .*renaming"),
        (lambda: Extra(1, 1), r"defines get_extra_state\(\)"),
        (overriding, r"defines state_dict\(\)"),
        (lambda: torch.ao.nn.quantized.Linear(1, 1), "builds its own state dict"),
        (lambda: nn.LazyLinear(1), "has not had its first input"),
        (lambda: nn.Linear(1, 1, device="meta"), "meta device"),
        (lambda: holding(q=torch.quantize_per_tensor(torch.ones(1), 1, 0, torch.qint8)), "plain"),
    ],
)
def test_what_depends_on_code_is_refused(run, saved, tmp_path, make, said):  # noqa: F811
    file = saved(holding(good=nn.Linear(1, 1), bad=make()))
    with pytest.raises(snapshot.RestoreError, match=f"bad.*{said}"):
        snapshot.state_dict(file)
    with pytest.warns(snapshot.SnapshotWarning, match=said) as caught:
        assert "good.weight" in snapshot.state_dict(file, strict=False)
    assert caught[0].filename == __file__
    export = ("export", file, tmp_path / "out.pt", "--state-dict")
    run(*export, status=2)
    assert not (tmp_path / "out.pt").exists()
    assert "warning" in run(*export, "--no-strict").err


def test_a_module_that_contains_itself(saved):  # noqa: F811
    module = mlp()
    module.parent = module
    with pytest.raises(snapshot.RestoreError, match="contains itself"):
        snapshot.state_dict(saved([module]))


@pytest.mark.parametrize(
    "arguments",
    [("a.npz", "--state-dict"), ("a.pt", "--format", "torch"), ("a.npz", "--keep-wrappers")],
)
def test_options_that_do_not_go_together(run, saved, tmp_path, arguments):  # noqa: F811
    run("export", saved(mlp()), tmp_path / arguments[0], *arguments[1:], status=2)


class Trap:
    def __reduce__(self):
        return sys.exit, ("the snapshot's code has run",)


@snapshot.actor(num_cpus=0)
class Solver:
    def __init__(self, policy):
        self.policy, self.trap = policy, Trap()
        self.optimizer = torch.optim.Adam(policy.parameters())


COLLEAGUE = """
    import sys
    sys.modules["ray"] = sys.modules["tests"] = None  # Importing either now fails.
    import torch
    from torch import nn
    import snapshot

    for state in torch.load("policy.pt", weights_only=True), snapshot.state_dict("run@0"):
        layers = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 2, False)
        policy = nn.Sequential(*layers).eval()
        policy.load_state_dict(state, strict=True)
        print(policy(torch.ones(1, 3)).tolist(), state._metadata["1"])
"""


def test_from_an_actor_to_a_process_without_ray(run, cluster, tmp_path):  # noqa: F811
    policy = mlp().eval()
    snapshot.Store(tmp_path / "run").save(Box(solvers=[Solver.remote(policy)]))
    said = run("export", tmp_path / "run", tmp_path / "policy.pt", "--state-dict").out
    assert said.startswith("Wrote 8 tensors of solvers[0].policy to")
    line = f"{policy(torch.ones(1, 3)).tolist()} {{'version': 2}}"
    assert run_script(tmp_path, COLLEAGUE).splitlines() == [line, line]


class Averaged(nn.Linear):
    _version = 3

    def _save_to_state_dict(self, destination, prefix, keep_vars):
        destination[f"{prefix}weight"] = self.weight.detach() / 2


def test_a_class_that_is_not_imported_is_known_from_the_snapshot(tmp_path, monkeypatch):
    class Local(Averaged):
        pass

    snapshot.save({"named": Averaged(2, 2), "local": Local(2, 2)}, tmp_path / "s")
    monkeypatch.delitem(sys.modules, __name__)
    for select in ("named", "local"):
        with pytest.raises(snapshot.RestoreError, match=r"defines _save_to_state_dict\(\)"):
            snapshot.state_dict(tmp_path / "s", select)
        with pytest.warns(snapshot.SnapshotWarning, match="only the plain"):
            plain = snapshot.state_dict(tmp_path / "s", select, strict=False)
        assert plain._metadata[""] == {"version": 3}


@pytest.mark.slow
def test_an_actor_that_is_a_module_has_no_overrides_of_rays(no_cluster, tmp_path):
    """In a script, since Ray cannot pickle such a class once torch has compiled anything."""
    script = """
        import ray, snapshot, torch
        ray.init(address="local", include_dashboard=False)
        class Net(torch.nn.Linear):
            _version = 4
        snapshot.save([wrap(Net).remote(2, 1) for wrap in (ray.remote, snapshot.actor)], "saved")
    """
    run_script(tmp_path, script)
    for select in ("[0]", "[1]"):
        weights = snapshot.state_dict(tmp_path / "saved", select)
        assert list(weights) == ["weight", "bias"] and weights._metadata[""] == {"version": 4}

"""Parametrized, compiled and transformers modules, and unusual tensors. See `two_processes`."""

import copy
from functools import partial

import pytest
import torch
import transformers
from torch import nn
from torch.nn.utils import parametrizations, parametrize

import snapshot


class Symmetric(nn.Module):
    def forward(self, weight):
        return weight.triu() + weight.triu(1).T


@snapshot.serializable(transient=["scratch"], version=2)
class Declared(nn.Linear):
    def after_restore(self):
        self.scratch = "restored"


def custom(layer):
    parametrize.register_parametrization(layer, "weight", Symmetric())
    return parametrize.register_parametrization(layer, "bias", nn.Tanh())


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = parametrizations.weight_norm(nn.LSTM(4, 4), "weight_hh_l0")

    def forward(self, x):
        return self.lstm(x)[0]


def doubling(graph, inputs):
    """A backend whose results show that it has run."""
    return lambda *args: [2 * each for each in graph(*args)]


def small():
    return nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.Dropout(0.2))


def in_place(module, **options):
    module.compile(**options)
    return module


def hooked(wrapper):
    wrapper.register_forward_hook(lambda module, args, output: output + 1)
    return wrapper


def activate(x):
    return x.relu() + 1


class Activation(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.function = torch.compile(activate, backend=doubling)

    def forward(self, x):
        return self.function(super().forward(x))


def with_compiled_forward(module):
    module.forward = torch.compile(module.forward, backend=doubling)
    return module


def train(run):
    losses = []
    for _ in range(2):
        run["optimizer"].zero_grad()
        loss = (run["model"](torch.randn(3, 4)) - 1).square().sum()
        loss.backward()
        run["optimizer"].step()
        losses.append(loss.item())
    return losses, list(run["model"].state_dict()), type(run["model"]).__name__


def started(make, step=train):
    torch.manual_seed(0)
    model = make()
    run = {"model": model, "optimizer": torch.optim.Adam(model.parameters(), 0.1)}
    step(run)
    return run


def train_language_model(run):
    tokens = torch.randint(32, (2, 5))
    model = run["model"].train()
    run["optimizer"].zero_grad()
    model(tokens, labels=tokens).loss.backward()
    run["optimizer"].step()
    return tokens


def look_into(run):
    tokens, model = train_language_model(run), run["model"].eval()
    output = model(tokens, labels=tokens, output_hidden_states=True, output_attentions=True)
    lengths = {name: len(value) for name, value in output.items() if isinstance(value, tuple)}
    assert len(lengths) >= 2
    text = model.generate(tokens, max_new_tokens=3, do_sample=True) if model.can_generate() else []
    return output.loss.item(), lengths, [row.tolist() for row in text]


def llama():
    config = transformers.LlamaConfig(
        **SIZES, intermediate_size=8, tie_word_embeddings=True, attn_implementation="eager"
    )
    model = transformers.LlamaForCausalLM(config)
    model.activation_checkpointing_enable()
    return model


def bert():
    config = transformers.BertConfig(**SIZES, intermediate_size=8, attn_implementation="eager")
    return transformers.BertForMaskedLM(config)


def gpt2():
    config = transformers.GPT2Config(**SIZES, attn_implementation="eager", eos_token_id=0)
    return transformers.GPT2LMHeadModel(config)


class Own(torch.Tensor):
    def __getstate__(self):
        return dict(vars(self))


def unusual_tensors():
    own = torch.ones(3).as_subclass(Own).requires_grad_()
    (own * own).sum().backward()
    mixed, free = (nn.Parameter(torch.ones(3, dtype=torch.bfloat16)) for _ in range(2))
    mixed.grad_dtype, free.grad_dtype = torch.float32, None
    meta = torch.empty(4, 3, 2, 2, device="meta").to(memory_format=torch.channels_last)
    return [own, mixed, free, meta, torch.empty(0, 3).T]


def describe(tensors):
    (tensors[0] * 3).sum().backward()
    return [
        [type(t).__name__, t.stride(), str(t.grad_dtype), t.grad is not None and t.grad.tolist()]
        for t in tensors
    ]


def adjacent_views():
    flat = torch.arange(80.0)
    return [flat[:6].view(2, 3), flat[6:8], nn.Parameter(flat[8:9]), flat[64:]]


def write_through_storage(views):
    torch.empty(0).set_(views[0].untyped_storage()).mul_(2)
    return [(view.tolist(), view.storage_offset()) for view in views]


SIZES = {"vocab_size": 32, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
MODULES = {
    "weight_norm": lambda: parametrizations.weight_norm(nn.Linear(4, 4)),
    "spectral_norm": lambda: parametrizations.spectral_norm(nn.Linear(4, 4)),
    "orthogonal": lambda: parametrizations.orthogonal(nn.Linear(4, 4)),
    "custom": lambda: custom(nn.Linear(4, 4)),
    "declared": lambda: custom(Declared(4, 4)),
    "deep-copied": lambda: nn.Sequential(one := custom(nn.Linear(4, 4)), copy.deepcopy(one)),
    "recurrent": Recurrent,
    "in-place": lambda: in_place(small(), backend=doubling, fullgraph=True),
    "in-place-declared": lambda: in_place(Declared(4, 4), backend=doubling),
    "in-place-parametrized": lambda: in_place(custom(nn.Linear(4, 4)), backend=doubling),
    "wrapped": lambda: hooked(torch.compile(small(), backend=doubling, dynamic=True)),
    "function": Activation,
    "forward": lambda: with_compiled_forward(small()),
}
CASES = {
    **{name: (partial(started, make), train) for name, make in MODULES.items()},
    "llama": (partial(started, llama, train_language_model), look_into),
    "gpt2": (partial(started, gpt2, train_language_model), look_into),
    "bert-with-its-hooks": (partial(started, bert, look_into), look_into),
    "tensors": (unusual_tensors, describe),
    "adjacent-views": (adjacent_views, write_through_storage),
}


def the_options_of_compile_come_back():
    from snapshot.codec.types.compiled import call_of, options_of

    for options in (
        {"mode": "max-autotune-no-cudagraphs", "fullgraph": True, "recompile_limit": 3},
        {"backend": "aot_eager", "dynamic": False, "recompile_limit": 5},
        {"options": {"fallback_random": True}},
    ):
        modules = [torch.compile(small(), **options), in_place(small(), **options)]
        wanted = options_of(modules[0].dynamo_ctx)
        assert all(wanted[name] == value for name, value in options.items() if name != "mode")
        wrapper, module = snapshot.clone(modules)
        assert options_of(wrapper.dynamo_ctx) == wanted
        assert call_of(module._compiled_call_impl)[0].keywords == wanted


class Picky(nn.Linear):
    def __reduce__(self):
        return Picky, (4, 4)


def a_module_whose_own_pickling_hides_its_compilation_is_warned_of():
    with pytest.warns(snapshot.SnapshotWarning, match="loaded uncompiled"):
        snapshot.save(in_place(Picky(4, 4), backend="eager"), "picky.snapshot")


def modules_are_overwritten_in_place():
    for name in ("spectral_norm", "declared", "in-place", "wrapped"):
        source, x = MODULES[name]().eval(), torch.ones(3, 4)
        snapshot.save(source, "module.snapshot")
        for overwrite in (
            lambda target: snapshot.load("module.snapshot", into=target),
            partial(snapshot.copy_state, source),
        ):
            target = MODULES[name]()
            before = [id(each) for each in target.parameters()]
            overwrite(target)
            assert torch.equal(target(x), source(x)), name
            assert [id(each) for each in target.parameters()] == before, name


def a_parametrized_copy_is_independent():
    layer = MODULES["custom"]()
    twin = snapshot.clone(layer)
    with torch.no_grad():
        twin.parametrizations.weight.original += 1
    with parametrize.cached():
        assert not torch.equal(layer.weight, twin.weight)
    for name in ("weight", "bias"):
        parametrize.remove_parametrizations(twin, name)
    assert type(twin) is nn.Linear and layer.weight.shape == (4, 4)
    assert "['model'].parametrizations.weight.original" in snapshot.arrays("custom.snapshot")
    assert snapshot.load("declared.snapshot")["model"].scratch == "restored"


def the_default_device_moves_nothing():
    matrix, scales = torch.eye(3), (torch.ones(3), torch.zeros(3))
    state = {
        **started(small),
        "large": torch.rand(1 << 19),
        "tensors": [matrix.to_sparse(), matrix.to_sparse_csr(), torch.empty(0), matrix[:, 1]],
        "quantized": torch.quantize_per_channel(matrix, *scales, 0, torch.qint8),
        "own": matrix.clone().as_subclass(Own),
        "storage": matrix.untyped_storage(),
        "generator": torch.Generator().manual_seed(1),
    }
    target = snapshot.clone(state)
    with torch.device("meta"):
        snapshot.save(state, "meta.snapshot")
        copies = [snapshot.load("meta.snapshot"), snapshot.clone(state)]
        copies.append(snapshot.load("meta.snapshot", into=target))
        copies.append(snapshot.load("meta.snapshot", map_location=lambda storage, _: storage))
    for each in copies:
        tensors = [each["large"], *each["tensors"], each["quantized"], each["own"], each["storage"]]
        assert {t.device.type for t in (*tensors, *each["model"].parameters())} == {"cpu"}
        assert torch.equal(each["large"], state["large"])
        assert torch.equal(each["quantized"].dequantize(), matrix)


CHECKS = [
    the_options_of_compile_come_back,
    a_module_whose_own_pickling_hides_its_compilation_is_warned_of,
    modules_are_overwritten_in_place,
    a_parametrized_copy_is_independent,
    the_default_device_moves_nothing,
]

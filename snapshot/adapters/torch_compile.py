"""The wrapper that `torch.compile(module)` returns.

Its own pickling drops `fullgraph` and the wrapper's hooks, and names the insides of the compiler.
"""

from typing import Any

import torch
from torch._dynamo.eval_frame import OptimizedModule

from registry import Registrar
from snapshot.adapters.support.attributes import attributes_of
from snapshot.codec.types import compiled

registrar = Registrar("snapshot.torch_compile")

_OPTIONS = "__compile_options__"
_COMPILERS = ("forward", "_forward", "get_compiler_config", "_orig_mod")
_COMPILERS += ("_torchdynamo_orig_callable", "_torchdynamo_wrapper_id")  # type: ignore[assignment]


def _get_state(wrapper: Any) -> Any:
    state = attributes_of(wrapper, "dynamo_ctx")
    if (options := compiled.options_of(wrapper.dynamo_ctx)) is None:
        return NotImplemented
    return {name: state[name] for name in state if name not in _COMPILERS} | {_OPTIONS: options}


def _set_state(wrapper: Any, state: dict[str, Any]) -> None:
    # Of a stand-in: on a cycle, the real module has no attributes yet.
    fresh = torch.compile(torch.nn.Module(), **state[_OPTIONS])
    if not isinstance(fresh, OptimizedModule):
        raise RuntimeError("torch.compile is turned off in this process: unset TORCHDYNAMO_DISABLE")
    attributes = vars(wrapper)
    attributes.clear()
    attributes.update({name: value for name, value in state.items() if name != _OPTIONS})
    attributes.update(
        dynamo_ctx=fresh.dynamo_ctx,
        get_compiler_config=fresh.get_compiler_config,
        _torchdynamo_orig_callable=wrapper._orig_mod.forward,
        _torchdynamo_wrapper_id=id(wrapper),
    )
    wrapper._initialize()


registrar.adapter(
    OptimizedModule,
    get_state=_get_state,
    allocate=lambda cls: cls.__new__(cls),
    set_state=_set_state,
    pickles=True,
)

"""What torch's own pickling of a module refuses or drops: parametrizations, and `compile()`."""

import sys
from collections.abc import Callable
from typing import Any

from registry import report_loss
from registry.declarations import declaration_of, is_declared
from snapshot.codec.types import compiled, instance_state
from snapshot.stream_format import stream
from snapshot.stream_format.stream import Reduction

_COMPILED_CALL = "_compiled_call_impl"


def is_module_class(cls: type) -> bool:
    return issubclass(cls, getattr(sys.modules.get("torch.nn"), "Module", ()))


def is_parametrized(cls: type) -> bool:
    """torch gives each parametrized module a class of its own, which refuses to be pickled."""
    method = vars(cls).get("__getstate__")
    return getattr(method, "__module__", None) == "torch.nn.utils.parametrize"


def parametrization_of(cls: type) -> tuple[type, tuple[str, ...]]:
    """The class that the module had before, and the names of its parametrized tensors."""
    names = (name for name, member in vars(cls).items() if isinstance(member, property))
    return cls.__bases__[0], tuple(names)


def reducer(cls: type, otherwise: Callable[[Any], Reduction]) -> Callable[[Any], Reduction]:
    """For a class of modules, whose instances would else go to `otherwise`."""
    if is_parametrized(cls):
        return _reduce_parametrized

    def reduce(module: Any) -> Reduction:
        reduction = otherwise(module)
        if vars(module).get(_COMPILED_CALL) is None or type(reduction) is not tuple:
            return reduction
        maker, args, state, items, entries, filler = instance_state.padded(reduction)
        if filler is stream.fill_instance:
            state = (state[0], _with_compiled_call(module, state[1]), *state[2:])
        else:
            state = _with_compiled_call(module, state)
        return maker, args, state, items, entries, filler

    return reduce


def capture(obj: Any) -> Any:
    """As `instance_state.capture`, for an object that may be a module."""
    cls = type(obj)
    if not is_module_class(cls):
        return instance_state.capture(obj)
    if not is_parametrized(cls):
        return _with_compiled_call(obj, instance_state.capture(obj))
    with instance_state.working_on(obj):
        state = super(cls, obj).__getstate__()
    return _with_compiled_call(obj, instance_state.stripped(state, declaration_of(cls).transient))


def _reduce_parametrized(module: Any) -> Reduction:
    args = base, _ = parametrization_of(type(module))
    if is_declared(base):
        saved = (declaration_of(base).version, capture(module))
        return stream.filled(stream.parametrized, args, stream.fill_instance, saved)
    return stream.filled(stream.parametrized, args, stream.fill_state, capture(module))


def _with_compiled_call(module: Any, state: Any) -> Any:
    """Compiled code rounds otherwise than eager code, and draws other random numbers."""
    call = vars(module).get(_COMPILED_CALL)
    if call is None or _COMPILED_CALL in declaration_of(type(module)).transient:
        return state
    if type(state) is dict and "_modules" in state and compiled.call_of(call) is not None:
        return {**state, _COMPILED_CALL: call}
    report_loss(
        "it is loaded uncompiled, and then computes other bits: call its compile() in "
        f"after_restore(), and list {_COMPILED_CALL} in transient="
    )
    return state


def make_parametrized(base: Any, names: tuple[str, ...]) -> Any:
    """An empty module. The class is new, as its properties refer to this one instance."""
    from torch.nn.utils import parametrize

    module = base.__new__(base)
    parametrize._inject_new_class(module)
    for name in names:
        parametrize._inject_property(module, name)
    return module


def register_transformers_classes() -> None:
    """A model of transformers returns no hidden states or attentions unless its class is in a
    global table. Its `__init__` puts it there, and a load does not run that.
    """
    library = getattr(sys.modules.get("transformers.modeling_utils"), "__dict__", {})
    if (table := library.get("_CAN_RECORD_REGISTRY")) is None or "PreTrainedModel" not in library:
        return
    classes = [library["PreTrainedModel"]]
    for cls in classes:
        classes += cls.__subclasses__()
        if not is_parametrized(cls):
            dict.setdefault(table, str(cls), cls._can_record_outputs)

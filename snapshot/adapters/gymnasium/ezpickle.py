"""`EzPickle` environments, which pickle as their constructor's arguments and nothing else."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gymnasium.utils import EzPickle

from registry import Registrar, report_loss
from snapshot import codec
from snapshot.adapters.support.attributes import (
    Attributes,
    adapt,
    attributes_of,
    overrides_getstate,
    require,
)
from snapshot.codec.types.instance_state import replace_attributes

registrar = Registrar("snapshot.gymnasium")

_Call = tuple[Callable[..., None], tuple[Any, ...], dict[str, Any]]

_INCOMPLETE = "__incomplete__"
"""In a state: some attributes were left out, and the constructor must supply them."""


def _split(env: Any, attributes: Attributes) -> tuple[Attributes, list[str]]:
    """Those of `attributes` that can be saved, and the names of the rest."""

    def can_save(value: object) -> bool:
        # The environment is cut off, or a member that points back at it would recurse.
        return not codec.freeze(value, external_types=(type(env),), strict=False).problems

    if can_save(attributes):
        return attributes, []
    kept = {name: value for name, value in attributes.items() if can_save(value)}
    return kept, [name for name in attributes if name not in kept]


def capture(env: Any, attributes: Attributes) -> Attributes:
    """A state of all of `attributes` that can be saved. Reports the rest as lost."""
    kept, lost = _split(env, attributes)
    if not lost:
        return kept
    require(env, "_ezpickle_args", "_ezpickle_kwargs")
    init, _, _ = _constructor_calls(type(env), vars(env))[0]
    if init is type(env).__init__:
        outcome = "will be as the constructor makes them"
    else:
        outcome = (
            f"will be missing unless {init.__qualname__} makes them, since "
            f"{type(env).__name__} does not pass its own arguments to EzPickle.__init__"
        )
    report_loss(
        f"{', '.join(lost)} cannot be saved, and {outcome}: use a snapshot.ResumableEnv, register "
        "an adapter for their types, or call reset() after a load"
    )
    return {**kept, _INCOMPLETE: True}


def construct(env: Any, state: Attributes) -> None:
    """Run the constructor, then lay `state` over what it made."""
    calls = _constructor_calls(type(env), state)
    for call in calls:
        init, args, kwargs = call
        replace_attributes(env, {})
        try:
            init(env, *args, **kwargs)
            break
        except TypeError:  # It passes its `**kwargs` on, with one of the same name, say.
            if call is calls[-1]:
                raise
    vars(env).update(state)
    vars(env).pop(_INCOMPLETE, None)


def _constructor_calls(cls: type, state: Attributes) -> list[_Call]:
    """The ways to call a constructor with the recorded arguments, the most derived class's first.

    The arguments are those of the class that called `EzPickle.__init__`, which comes last. A
    subclass of that class may take others, and gets those that it has a parameter for.
    """
    args, kwargs = state["_ezpickle_args"], state["_ezpickle_kwargs"]
    inits = [vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)]
    at = next((at for at, init in enumerate(inits) if _records_arguments(init)), 0)
    names = list(inspect.signature(inits[at]).parameters)[1:]
    named = dict(zip(names, args, strict=False)) | kwargs
    calls = []
    for init in inits[:at]:
        signature = inspect.signature(init)
        taken = {name: value for name, value in named.items() if name in signature.parameters}
        for call in ((init, (), named), (init, (), taken), (init, args, kwargs)):
            with suppress(TypeError):
                bound = signature.bind(None, *call[1], **call[2]).arguments
                # By position, an argument could land in a parameter that means something else.
                if all(name in named for name in list(bound)[1:] if _is_single(signature, name)):
                    calls.append(call)
    return [*calls, (inits[at], args, kwargs)]


def _records_arguments(init: Any) -> bool:
    code = getattr(inspect.unwrap(init), "__code__", None)
    return code is not None and "EzPickle" in code.co_names


def _is_single(signature: inspect.Signature, name: str) -> bool:
    parameter = signature.parameters[name]
    return parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _get_state(env: Any) -> Any:
    attributes = attributes_of(env)
    if not overrides_getstate(type(env), EzPickle):
        return capture(env, attributes)
    # Its author has said what to save. If that builds on `EzPickle`, the rest is reset.
    own = env.__getstate__()
    if isinstance(own, dict) and "_ezpickle_args" in own and attributes.keys() - own.keys():
        report_loss(
            f"its __getstate__ leaves out {', '.join(sorted(attributes.keys() - own.keys()))}, "
            "which will be as the constructor makes them: remove that method to save them too"
        )
    return NotImplemented


def _set_state(env: Any, state: Attributes) -> None:
    if _INCOMPLETE in state:
        construct(env, state)
    else:
        replace_attributes(env, state)


adapt(registrar, EzPickle, _get_state, _set_state)

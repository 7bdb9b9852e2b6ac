"""`EzPickle` environments, which pickle as their constructor's arguments and nothing else."""

from typing import Any

from gymnasium.utils import EzPickle

from registry import Registrar, report_loss
from snapshot import codec
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require
from snapshot.codec.types.instance_state import replace_attributes

registrar = Registrar("snapshot.gymnasium")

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
    report_loss(
        f"{', '.join(lost)} cannot be saved, and will be as the constructor makes them: "
        "register an adapter for their types, or call reset() after a load"
    )
    return {**kept, _INCOMPLETE: True}


def construct(env: Any, state: Attributes) -> None:
    """Run the constructor, then lay `state` over what it made."""
    replace_attributes(env, {})
    type(env).__init__(env, *state["_ezpickle_args"], **state["_ezpickle_kwargs"])
    vars(env).update(state)
    vars(env).pop(_INCOMPLETE, None)


def _has_own_getstate(cls: Any) -> bool:
    methods = (base.__getstate__ for base in cls.__mro__ if "__getstate__" in vars(base))
    # `serializable` lays a method over the class's `own`, which is None where it had none.
    written = next(filter(None, (getattr(method, "own", method) for method in methods)))
    # By name, because an actor's class has a wrapper in place of each method.
    return bool(written.__qualname__ != EzPickle.__getstate__.__qualname__)


def _get_state(env: Any) -> Any:
    attributes = attributes_of(env)
    if not _has_own_getstate(type(env)):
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

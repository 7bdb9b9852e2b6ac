"""Adapters for classes whose attributes are data, but for a few that belong to the process."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from registry import Registrar
from registry.declarations import is_declared

HELD = "it is held: save while it is free, or list it in transient="


def adapt_by_reinit(
    registrar: Registrar,
    base: Any,
    volatile: Collection[str],
    args: Sequence[Any] = (),
    inspect: Callable[[Any], dict[str, Any] | None] = lambda obj: None,
) -> None:
    """Cover `base` and its subclasses: run `base.__init__(obj, *args)`, then set the attributes.

    The `volatile` ones keep what `__init__` gave them. `inspect` may refuse an object, or
    return values to save in place of some attributes.
    """

    def get_state(obj: Any) -> dict[str, Any]:
        state = {name: value for name, value in vars(obj).items() if name not in volatile}
        return state | (inspect(obj) or {})

    def allocate(cls: Any) -> Any:
        obj = cls.__new__(cls)
        base.__init__(obj, *args)
        return obj

    registrar.adapter(
        base,
        get_state=get_state,
        allocate=allocate,
        set_state=lambda obj, state: vars(obj).update(state),
        subclasses=True,
        applies=_has_no_say,
    )


def _has_no_say(cls: Any) -> bool:
    own = cls.__getstate__ is not object.__getstate__ or cls.__reduce__ is not object.__reduce__
    return not own and not is_declared(cls)

"""The state of an instance of a declared class: without its transient attributes, and versioned."""

import dataclasses
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from types import MemberDescriptorType, MethodType
from typing import Any

from registry import products
from registry.attributes import attributes_in, every_attribute
from registry.declarations import Declaration, declaration_of, version_mismatch
from snapshot.codec.counters import counters_held
from snapshot.errors import RestoreError


class _Busy(threading.local):
    """The objects whose `__getstate__` or `__setstate__` this thread is inside.

    The methods that `serializable` adds do their work once, in the outermost call. When they are
    reached through `super()`, or from the codec, they only pass the call on.
    """

    def __init__(self) -> None:
        self.ids: set[int] = set()


busy = _Busy()


@contextmanager
def working_on(obj: object) -> Iterator[None]:
    outermost = id(obj) not in busy.ids
    busy.ids.add(id(obj))
    try:
        yield
    finally:
        if outermost:
            busy.ids.discard(id(obj))


def padded(reduction: tuple[Any, ...]) -> tuple[Any, ...]:
    """All six parts of what `__reduce__` returns."""
    return reduction + (None,) * (6 - len(reduction))


def stripped(state: Any, transient: frozenset[str]) -> Any:
    """`state` without the transient attributes. The original may be the live `__dict__`."""
    attributes = attributes_in(state) if transient else None
    if attributes is None or transient.isdisjoint(attributes):
        return state
    if isinstance(state, tuple):
        return tuple(stripped(part, transient) for part in state)
    return {name: value for name, value in state.items() if name not in transient}


def is_dataclass_default(method: object) -> bool:
    """Frozen dataclasses with slots get methods that keep a bare list, without names."""
    return getattr(method, "__module__", None) == dataclasses.__name__


def capture(obj: object) -> Any:
    """The state of `obj`, whose class need not be declared."""
    with working_on(obj), counters_held(obj):
        default = is_dataclass_default(type(obj).__getstate__)
        state = object.__getstate__(obj) if default else obj.__getstate__()
    return stripped(state, declaration_of(type(obj)).transient)


def saved_attributes(obj: object) -> dict[str, Any]:
    return attributes_in(capture(obj)) or {}


def restore(
    obj: Any,
    state: Any,
    version: int,
    declaration: Declaration,
    setstate: Callable[[Any], object] | None = None,
) -> None:
    """Give an empty instance its state. `after_restore` is left to the caller."""
    cls = type(obj)
    if version != declaration.version:
        state = _migrated(cls, state, version)
    # First, so that a class's own `__setstate__` can set them.
    set_attributes(obj, blanks(cls, declaration.transient))
    if setstate is None and hasattr(cls, "__setstate__"):
        setstate = obj.__setstate__
    if setstate is None or is_dataclass_default(setstate):
        apply_default(obj, state)
    elif state is not None:
        with working_on(obj):
            setstate(as_pickle_gives(obj, state))


def as_pickle_gives(obj: Any, state: Any) -> Any:
    """Fields are saved by name. A frozen dataclass's own `__setstate__` expects them as a list."""
    attributes = attributes_in(state) if is_dataclass_default(type(obj).__getstate__) else None
    if attributes is None:
        return state
    return [attributes[field.name] for field in dataclasses.fields(obj)]


def apply_default(obj: Any, state: Any) -> None:
    attributes = attributes_in(state)
    if attributes is None and type(state) is list and dataclasses.is_dataclass(obj):
        attributes = dict(zip((f.name for f in dataclasses.fields(obj)), state, strict=True))
    if attributes is None:
        raise RestoreError(
            f"{type(obj).__qualname__} was saved by a __getstate__ that returned a "
            f"{type(state).__name__}, and has no __setstate__ to read it"
        )
    set_attributes(obj, attributes)


def set_attributes(obj: object, attributes: dict[str, Any]) -> None:
    """Past `__setattr__` and properties, and into slots where the class has them today."""
    cls = type(obj)
    if not hasattr(cls, "__slots__") and hasattr(obj, "__dict__"):
        vars(obj).update(attributes)
        return
    for name, value in attributes.items():
        slot = getattr(cls, name, None) if isinstance(name, str) else None
        if isinstance(slot, MemberDescriptorType):
            slot.__set__(obj, value)
        elif hasattr(obj, "__dict__"):
            vars(obj)[name] = value
        else:
            raise RestoreError(
                f"{cls.__qualname__} has no slot for the saved attribute {name!r}: "
                "raise its version and drop the attribute in migrate_state"
            )


def blanks(cls: type, transient: frozenset[str]) -> dict[str, None]:
    """The transient attributes as None, but for a `cached_property`, which is computed again."""
    found = ((name, getattr(cls, name, None)) for name in sorted(transient))
    return {
        name: None
        for name, attribute in found
        if isinstance(attribute, MemberDescriptorType)
        or (cls.__dictoffset__ and not isinstance(attribute, cached_property))
    }


def _migrated(cls: Any, state: Any, version: int) -> Any:
    if reason := version_mismatch(cls, version):
        raise RestoreError(f"{cls.__qualname__}: {reason}")
    attributes = attributes_in(state)
    migrated = cls.migrate_state(state if attributes is None else dict(attributes), version)
    if migrated is None:
        raise RestoreError(f"{cls.__qualname__}.migrate_state must return the new state, not None")
    return migrated


def replace_attributes(obj: object, attributes: dict[str, Any]) -> None:
    """Leave `obj` with exactly these attributes, past any `__setattr__`."""
    getattr(obj, "__dict__", {}).clear()
    for name in every_attribute(obj):
        with suppress(AttributeError):  # A class attribute may hide a slot of a base.
            object.__delattr__(obj, name)
    set_attributes(obj, attributes)


class OverlaidMethod:
    """A method that `serializable` lays over a class's own.

    It is an object and not a closure over the class because `dataclass(slots=True)` moves it
    to a new class.
    """

    name: str

    def __init__(self, own: Any) -> None:
        self.own = own

    def __get__(self, obj: object, cls: type | None = None) -> Any:
        return self if obj is None else MethodType(self, obj)  # type: ignore[arg-type]

    def underlying(self, obj: object) -> Any:
        """The bound method that `obj` would have without this one; None for the default."""
        method = self.own
        if method is None:
            mro = type(obj).__mro__
            at = next(i for i, base in enumerate(mro) if vars(base).get(self.name) is self)
            later = (vars(base).get(self.name) for base in mro[at + 1 :])
            method = next(filter(None, later), None)
        if method is None or is_dataclass_default(method):
            return None
        return method.__get__(obj, type(obj))


def is_plain(cls: Any) -> bool:
    """Whether the methods that `serializable` adds are all that `cls` has for pickling."""
    names = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
    own = (own_method(base, name) for base in cls.__mro__[:-1] for name in names)
    return cls.__new__ is object.__new__ and all(
        method is None or is_dataclass_default(method) for method in own
    )


def own_method(cls: type, name: str) -> Any:
    """The method that `cls` itself defines, beneath any that `serializable` laid over it."""
    method = vars(cls).get(name)
    return method.own if isinstance(method, OverlaidMethod) else method


@contextmanager
def emptied(obj: object) -> Iterator[None]:
    """For a block that fills `obj` in place: as in a load, none of its old attributes stay."""
    if products.state_rule(obj) is not None:  # Its `set_state` overwrites it.
        yield
        return
    before = every_attribute(obj)
    replace_attributes(obj, {})
    try:
        yield
    except BaseException:
        replace_attributes(obj, before)
        raise

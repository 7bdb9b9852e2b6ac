"""Instances that no rule covers, and the places where pickle's default would get them wrong."""

import copyreg
import gc
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType, MappingProxyType
from typing import Any

from registry import Refusal
from registry.attributes import attributes_in, every_attribute
from registry.declarations import Declaration, declaration_of
from snapshot.codec import remedies
from snapshot.codec.context import DecodeContext
from snapshot.codec.types import exceptions, instance_state, interning, shared_dicts
from snapshot.codec.types.instance_state import is_plain, own_method
from snapshot.errors import CorruptError, RestoreError
from snapshot.stream_format import stream

_NEW = copyreg.__newobj__  # type: ignore[attr-defined]
_CONTAINERS = (OrderedDict, defaultdict, dict, list, deque, set)
_STOCK = (object, Counter, *_CONTAINERS)
_PICKLING = (
    "__reduce__",
    "__reduce_ex__",
    "__getstate__",
    "__setstate__",
    "__getnewargs__",
    "__getnewargs_ex__",
)
_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_PLAIN_VALUE: dict[type, Callable[[Any], Any]] = {
    tuple: lambda obj: tuple(tuple.__iter__(obj)),
    frozenset: lambda obj: frozenset(frozenset.__iter__(obj)),
    int: int.__int__,
    float: float.__float__,
    complex: complex.__complex__,
    str: str.__str__,
    bytes: bytes.__bytes__,
}

MAPPING_VIEWS: dict[type, Any] = {MappingProxyType: MappingProxyType} | {
    type(view(base())): view
    for base in (dict, OrderedDict)
    for view in (base.keys, base.values, base.items)
}
"""By its type, what makes a view of a mapping."""


def reducer_for(cls: Any) -> Callable[[Any], Any] | None:
    """None where the default is right, and the attributes are all that there is to an instance."""
    if remedy := remedies.remedy_for_type(cls):
        return partial(_refuse, remedy)
    if cls is OrderedDict:
        return _reduce_ordered_dict
    if exceptions.needs_fields(cls):
        return exceptions.reduce
    if _is_value_with_new(cls):
        return interning.unless_kept(cls, _reduce_value)
    if instance_state.is_dataclass_default(cls.__getstate__) and _has_stock_reduce(cls):
        return _reduce_frozen_slots
    if not has_stock_pickling(cls):
        return reduce_default
    if issubclass(cls, _CONTAINERS):
        return reduce_default if cls in _STOCK else interning.unless_kept(cls, _reduce_container)
    if _hashes_itself(cls):
        return _reduce_hashable
    return _reduce_delegating if hasattr(cls, "__getattr__") else None


def reduce_default(obj: Any) -> Any:
    return obj.__reduce_ex__(stream.PROTOCOL)


def reduce_mapping_view(view: Any) -> Any:
    """With the mapping itself and not a copy, so that the view goes on following it."""
    (mapping,) = gc.get_referents(view)
    return MAPPING_VIEWS[type(view)], (mapping,)


def declared_reducer(cls: type, declaration: Declaration) -> Callable[[Any], Any]:
    """The same result either way. The short way spares a call through each class's methods."""
    if issubclass(cls, _CONTAINERS) and has_stock_pickling(cls):
        return partial(_reduce_declared_container, declaration)
    short = is_plain(cls) and not _hashes_itself(cls)
    return partial(_reduce_plain_declared if short else _reduce_declared, declaration)


def _reduce_plain_declared(declaration: Declaration, obj: Any) -> Any:
    saved = (
        declaration.version,
        instance_state.stripped(object.__getstate__(obj), declaration.transient),
    )
    return _NEW, (type(obj),), saved, None, None, stream.fill_instance


def _reduce_declared_container(declaration: Declaration, obj: Any) -> Any:
    attributes = every_attribute(obj)
    saved = container_state(
        obj, declaration, instance_state.stripped(attributes, declaration.transient)
    )
    return stream.filled(stream.container, (type(obj),), stream.fill_instance, saved)


def container_state(obj: Any, declaration: Declaration, attributes: Any) -> tuple[Any, ...]:
    """What `fill_instance` takes for a container."""
    contents, setting = contents_and_setting(obj)
    if _is_its_own_dict(obj) and has_stock_pickling(type(obj)):
        return (
            declaration.version,
            instance_state.stripped(contents, declaration.transient),
            None,
            setting,
        )
    return declaration.version, attributes, contents, setting


def _is_its_own_dict(obj: object) -> bool:
    """The idiom `self.__dict__ = self`."""
    return bool(type(obj).__dictoffset__) and vars(obj) is obj


def _reduce_declared(declaration: Declaration, obj: Any) -> Any:
    with instance_state.working_on(obj):
        if exceptions.needs_fields(type(obj)):
            reduction = exceptions.reduce_declared(obj, declaration.transient)
        elif _is_value_with_new(type(obj)):
            reduction = _reduce_value(obj)
        else:
            reduction = obj.__reduce_ex__(stream.PROTOCOL)
    if isinstance(reduction, str) or len(reduction) > 5:
        return reduction
    maker, args, saved, items, entries, _ = instance_state.padded(reduction)
    if instance_state.is_dataclass_default(type(obj).__getstate__):
        saved = object.__getstate__(obj)
    saved = instance_state.stripped(saved, declaration.transient)
    if _hashes_itself(type(obj)):
        maker, args = _with_key(maker, args, saved)
    return maker, args, (declaration.version, saved), items, entries, stream.fill_instance


def filler_for(cls: type) -> Callable[[Any, int, Any], None]:
    """How an instance of a declared class takes a version and a state."""
    declaration = declaration_of(cls)
    blanks = instance_state.blanks(cls, declaration.transient)
    short = is_plain(cls) and not hasattr(cls, "__slots__")

    def fill(obj: Any, version: int, saved: Any) -> None:
        if short and version == declaration.version and type(saved) is dict:
            vars(obj).update(blanks)
            vars(obj).update(saved)
        else:
            instance_state.restore(obj, saved, version, declaration)

    return fill


def container_base(obj: object) -> Any:
    """The built-in container that holds the items of `obj`, or None."""
    return next((base for base in _CONTAINERS if issubclass(type(obj), base)), None)


def contents_and_setting(obj: Any) -> tuple[Any, Any]:
    """What `fill_container` takes, read past a subclass's own methods."""
    base = container_base(obj)
    contents = dict(base.items(obj)) if isinstance(obj, dict) else list(base.__iter__(obj))
    setting = obj.default_factory if base is defaultdict else obj.maxlen if base is deque else None
    return contents, setting


def fill_container(obj: Any, contents: Any, attributes: Any, setting: Any) -> None:
    base = container_base(obj)
    if base is None:
        raise RestoreError(
            f"{type(obj).__qualname__} was saved with items, as a dict, list, set or deque, and is "
            "none of them now: load it with renames= to a class that is"
        )
    if base is OrderedDict:
        for key, value in contents.items():
            OrderedDict.__setitem__(obj, key, value)
    elif base is defaultdict:
        defaultdict.__init__(obj, setting, contents)
    elif base is deque:
        deque.__init__(obj, contents, setting)
    else:
        base.__init__(obj, contents)
    if attributes is None:
        object.__setattr__(obj, "__dict__", obj)
    else:
        instance_state.set_attributes(obj, attributes)


def has_stock_pickling(cls: Any) -> bool:
    bases = (base for base in cls.__mro__ if base not in _STOCK)
    return all(own_method(base, name) is None for base in bases for name in _PICKLING)


def _has_stock_reduce(cls: Any) -> bool:
    return cls.__reduce__ is object.__reduce__ and cls.__reduce_ex__ is object.__reduce_ex__


def _is_value_with_new(cls: Any) -> bool:
    """An immutable built-in's subclass that has a `__new__`, and has not said what to pass it."""
    if not isinstance(cls.__new__, FunctionType):
        return False
    upto = next(at for at, base in enumerate(cls.__mro__) if "__new__" in vars(base))
    telling = ("__getnewargs__", "__getnewargs_ex__")
    return (
        issubclass(cls, tuple(_PLAIN_VALUE))
        and not any(name in vars(base) for base in cls.__mro__[: upto + 1] for name in telling)
        and cls.__reduce__ in (object.__reduce__, frozenset.__reduce__)
        and cls.__reduce_ex__ is object.__reduce_ex__
    )


def _hashes_itself(cls: Any) -> bool:
    return cls.__new__ is object.__new__ and isinstance(cls.__hash__, FunctionType)


def _refuse(remedy: str, obj: object) -> None:
    raise Refusal(remedy)


def _reduce_ordered_dict(mapping: Any) -> Any:
    """The same as its own reduction, which is slow. Each torch module holds a dozen."""
    return OrderedDict, (), vars(mapping) or None, None, iter(mapping.items())


def _reduce_value(obj: Any) -> Any:
    """Pickle would call `__new__` with the finished value, to be converted a second time."""
    cls = type(obj)
    base = next(base for base in _PLAIN_VALUE if issubclass(cls, base))
    value, saved = _PLAIN_VALUE[base](obj), obj.__getstate__()
    if _leaves_attributes_to_new(obj, saved) and _is_unchanged_by_new(cls, base, value):
        return reduce_default(obj)
    if hasattr(cls, "_fields") and hasattr(cls, "_make"):
        return cls._make, (value,), saved  # It checks the number of fields.
    return partial(copyreg._reconstructor, cls, base), (value,), saved  # type: ignore[attr-defined]


def _leaves_attributes_to_new(obj: Any, saved: Any) -> bool:
    """Whether its own `__getstate__` drops attributes, which pickle would have `__new__` set."""
    cls: Any = type(obj)
    if cls.__getstate__ is object.__getstate__:
        return False
    return not every_attribute(obj).keys() <= (attributes_in(saved) or {}).keys()


def _is_unchanged_by_new(cls: Any, base: type, value: Any) -> bool:
    try:
        return bool(_PLAIN_VALUE[base](cls.__new__(cls, value)) == value)
    except Exception:
        return False


def _reduce_container(obj: Any) -> Any:
    """Pickle would call a subclass's `__init__` or `__setitem__`, or drop its attributes."""
    contents, setting = contents_and_setting(obj)
    attributes = None if _is_its_own_dict(obj) else every_attribute(obj)
    saved = (contents, attributes, setting)
    return stream.filled(stream.container, (type(obj),), stream.fill_container, saved)


def _reduce_delegating(obj: Any) -> Any:
    """Pickle would ask the empty instance for `__setstate__`, and `__getattr__` would recurse."""
    return *obj.__reduce_ex__(stream.PROTOCOL), stream.fill_state


def _reduce_frozen_slots(obj: Any) -> Any:
    """By name. Its own state is a list, which would be misread once the fields are reordered."""
    cls: Any = type(obj)
    saved = every_attribute(obj)
    if cls.__new__ is object.__new__:
        return *_with_key(_NEW, (cls,), saved), saved, None, None, stream.fill_state
    maker, args, _, items, entries = obj.__reduce_ex__(stream.PROTOCOL)
    return maker, args, saved, items, entries, stream.fill_state


def _reduce_hashable(obj: Any) -> Any:
    maker, args, saved, *_ = reduction = obj.__reduce_ex__(stream.PROTOCOL)
    maker, args = _with_key(maker, args, saved)
    if maker is not stream.keyed and not hasattr(type(obj), "__getattr__"):
        return reduction
    return maker, args, saved, None, None, stream.fill_state


def _with_key(maker: Any, args: Any, saved: Any) -> tuple[Any, Any]:
    """On a cycle, an instance joins a set or a dict before it has its state, and is hashed then.

    So one that could be on a cycle is made with the attributes that cannot lead back to it.
    """
    attributes = attributes_in(saved)
    if attributes is None or maker is not _NEW:
        return maker, args
    if _ATOMS.issuperset(map(type, attributes.values())):
        return maker, args
    key = {name: value for name, value in attributes.items() if _is_constant(value)}
    return (stream.keyed, (args[0], key)) if 0 < len(key) < len(attributes) else (maker, args)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return _ATOMS.issuperset(map(type, value))
    return type(value) in _ATOMS


class InstanceBuilder:
    """The stream's constructors for instances that no rule covers."""

    def __init__(self, context: DecodeContext) -> None:
        self._context = context
        self._fillers: dict[type, Callable[[Any, int, Any], None]] = {}
        self._keyed: set[int] = set()

    def into(self) -> object:
        if self._context.into is None:
            raise RestoreError("this state was saved without its class, and needs an instance")
        if isinstance(self._context.into, list | dict):
            # A subclass's own `clear` may need attributes, which only a rule's object still has.
            by_rule = self._context.header.in_place is None
            cls: Any = type(self._context.into) if by_rule else container_base(self._context.into)
            cls.clear(self._context.into)
        return self._context.into

    def fill_instance(self, obj: object, saved: tuple[Any, ...]) -> None:
        is_its_own_dict = len(saved) > 2 and saved[2] is None
        if is_its_own_dict:
            object.__setattr__(obj, "__dict__", {})
        elif len(saved) > 2:
            fill_container(obj, saved[2], {}, saved[3])
        self._forget_key(obj)
        cls = type(obj)
        if cls not in self._fillers:
            self._fillers[cls] = filler_for(cls)
        self._fillers[cls](obj, saved[0], saved[1])
        if is_its_own_dict:
            fill_container(obj, vars(obj), None, saved[3])
        self._context.hooks.add(obj)

    def keyed(self, cls: Any, key: dict[str, Any]) -> object:
        obj = cls.__new__(cls)
        # It may not have today's form, and it is only for the hash until the state arrives.
        with suppress(RestoreError):
            instance_state.set_attributes(obj, key)
        self._keyed.add(id(obj))
        return obj

    def _forget_key(self, obj: object) -> None:
        """So that the attributes have their old order, and a migration leaves none behind."""
        if id(obj) in self._keyed:
            self._keyed.remove(id(obj))
            getattr(obj, "__dict__", {}).clear()

    def container(self, cls: Any) -> object:
        return next(b for b in cls.__mro__ if not isinstance(b.__new__, FunctionType)).__new__(cls)

    def fill_container(self, obj: object, saved: tuple[Any, ...]) -> None:
        fill_container(obj, *saved)

    def fill_state(self, obj: Any, saved: Any) -> None:
        self._forget_key(obj)
        setstate = getattr(type(obj), "__setstate__", None)
        if setstate is None or instance_state.is_dataclass_default(setstate):
            instance_state.apply_default(obj, saved)
        else:
            obj.__setstate__(instance_state.as_pickle_gives(obj, saved))

    exception = staticmethod(exceptions.make)

    def fill_exception(self, error: BaseException, saved: tuple[Any, dict[str, Any]]) -> None:
        exceptions.fill(error, *saved)

    def fill_shared_dict(self, obj: object, saved: tuple[str, Any, dict[str, Any]]) -> None:
        filler, state, shared = saved
        if filler not in shared_dicts.FILLERS:
            raise CorruptError(f"a stream fills an instance with {filler}, which is not for that")
        getattr(self, filler)(obj, state)
        shared.update(vars(obj))
        object.__setattr__(obj, "__dict__", shared)

    def fill_attributes(self, obj: object, saved: tuple[dict[str, Any]]) -> None:
        instance_state.set_attributes(obj, *saved)

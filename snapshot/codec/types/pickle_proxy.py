"""Lets pickle and `deepcopy`, which know nothing of rules, save what recipes and adapters cover.

A `serializable` class puts a proxy in its state for each such member, and for each container
or plain object on the way to one. A proxy pickles as what it stands for.
"""

import copy
import copyreg
import pickle
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from registry import Refusal, Registrar, index, products
from registry.attributes import every_attribute
from registry.declarations import is_declared
from registry.rules import Adapter, Rule
from snapshot.codec.code.names import type_name
from snapshot.codec.types import instance_state, rules
from snapshot.errors import Problem, RestoreError, UnserializableError
from snapshot.ray_compat import if_imported

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_OPEN_TYPES = (Registrar, SimpleNamespace)


class _ActiveProxies(threading.local):
    """A pickler holds on to the proxies that it has met, so each value has one while it runs."""

    def __init__(self) -> None:
        self.proxies: weakref.WeakValueDictionary[int, PickleProxy] = weakref.WeakValueDictionary()
        self.packing = False


_live = _ActiveProxies()


def replace(attributes: dict[Any, Any], holder: object) -> dict[Any, Any]:
    """A copy of `attributes` in which each value that needs a proxy has one."""
    index.wake()
    needy = _needy(attributes.values(), holder)
    return {name: _proxy(value, needy) for name, value in attributes.items()}


def unwrap(attributes: dict[Any, Any]) -> dict[Any, Any]:
    """The inverse of `replace`, for a state that was never pickled, as in `copy.copy`."""
    return {k: v.original if type(v) is PickleProxy else v for k, v in attributes.items()}


def product_once(recipe: Any, made: list[Any], args: Any, kwargs: Any, rewinds: Any) -> Any:
    if not made:  # Arguments that lead back to the product make pickle ask for it twice.
        made.append(rules.make_product(recipe, args, kwargs, rewinds))
    return made[0]


class PickleProxy(rules.RuleReducer):
    """Pickles and deep-copies as its `original` would, if those knew of rules."""

    product_by, rebuild_by = staticmethod(product_once), staticmethod(rules.rebuild)
    allocate_by, fill_by = staticmethod(rules.allocate), staticmethod(rules.fill)

    def __init__(self, original: Any, needy: set[int]) -> None:
        self.original = original
        self._needy = needy
        self._made: list[Any] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if issubclass(type(self.original), type | FunctionType):
            return self.original
        # Under the original's id too, for the holders that give it no proxy.
        if id(self.original) not in memo:
            memo[id(self.original)] = self._deep_copy(memo)
        return memo[id(self.original)]

    def _deep_copy(self, memo: dict[int, Any]) -> Any:
        reduction = self.__reduce_ex__(4)
        if len(reduction) < 6:
            return copy._reconstruct(self, memo, *reduction)  # type: ignore[attr-defined]
        # `copy` does not know the form with a function that sets the state.
        maker, args, saved, _, _, fill = reduction
        twin = memo[id(self)] = maker(*copy.deepcopy(args, memo))
        fill(twin, copy.deepcopy(saved, memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        try:
            return self._reduce(protocol)
        except Refusal as refusal:
            problem = Problem("", type_name(type(self.original)), str(refusal))
            raise UnserializableError([problem]) from None

    def _reduce(self, protocol: int) -> tuple[Any, ...]:
        obj = self.original
        if origin := products.origin_of(obj):
            return self.product(origin, obj)
        adapter = _adapter(obj)
        return (adapter and self.adapted(adapter, obj)) or self._reduce_plainly(protocol)

    def use(self, rule: Rule) -> "_RuleReference":
        return _RuleReference(rule)

    def serial(self, product: object) -> list[Any]:
        return self._made

    def prepare(self, *values: Any) -> tuple[Any, ...]:
        needy = _needy(values, None)
        return tuple(_proxy(value, needy) for value in values)

    def _reduce_plainly(self, protocol: int) -> tuple[Any, ...]:
        obj, needy = self.original, self._needy

        def inside(values: Iterable[Any]) -> Iterator[Any]:
            return (_proxy(value, needy) for value in values)

        def pairs(items: Iterable[Any]) -> Iterator[Any]:
            return (tuple(inside(item)) for item in items)

        if type(obj) is list:
            return list, (), None, inside(obj)
        if type(obj) is dict:
            return dict, (), None, None, pairs(obj.items())
        if type(obj) in (tuple, set, frozenset):
            return type(obj), (list(inside(obj)),)
        maker, args, saved, items, entries, _ = instance_state.padded(
            obj.__reduce_ex__(max(protocol, 2))
        )
        if maker is copyreg.__newobj__:  # type: ignore[attr-defined]
            maker = new_instance  # Pickle would insist on a class, and not its proxy.
        needy = _needy([args, saved], obj) | needy
        items, entries = items and inside(items), entries and pairs(entries)
        return maker, tuple(inside(args)), _proxy(saved, needy), items, entries


def _proxy(value: Any, needy: set[int]) -> Any:
    if id(value) not in needy:
        return value
    found = _live.proxies.get(id(value))
    if found is None:
        found = _live.proxies[id(value)] = PickleProxy(value, needy)
    return found


def _adapter(obj: object) -> Adapter | None:
    adapter = index.adapter_for(type(obj))
    # What is one thing across processes must stay shared, which its own pickling sees to.
    return None if adapter is None or adapter.pickles or adapter.identity else adapter


def _needy(roots: Iterable[Any], holder: object) -> set[int]:
    """The ids of all that rules cover under `roots`, and of all that leads to it."""
    holders: dict[int, list[int]] = defaultdict(list)
    covered = []
    seen = {id(holder)}
    pending = list(roots)
    while pending:
        obj = pending.pop()
        if type(obj) in _ATOMS or id(obj) in seen:
            continue
        seen.add(id(obj))
        if products.origin_of(obj) or _adapter(obj):
            covered.append(id(obj))
            continue
        for member in _members(obj):
            if type(member) not in _ATOMS:
                holders[id(member)].append(id(obj))
                pending.append(member)
    needy = set(covered)
    for member_id in covered:
        new = set(holders[member_id]) - needy
        needy |= new
        covered.extend(new)
    return needy


def _members(obj: Any) -> Iterator[Any]:
    cls: Any = type(obj)
    if issubclass(cls, type | FunctionType | ModuleType) or is_declared(cls):
        return
    if cls is MethodType:
        yield obj.__self__
        return
    if isinstance(obj, dict):
        yield from dict.keys(obj)
        yield from dict.values(obj)
    elif isinstance(obj, list | tuple | set | frozenset | deque):
        yield from obj
    # What a class saves by methods of its own is its own affair.
    custom = cls.__getstate__ is not object.__getstate__ or cls.__reduce__ is not object.__reduce__
    if cls is partial:
        yield from (obj.func, obj.args, obj.keywords)
    elif cls not in products.UNTRACEABLE and (not custom or isinstance(obj, _OPEN_TYPES)):
        yield cls
        if hasattr(cls, "__slots__"):
            yield from every_attribute(obj).values()
        elif cls.__dictoffset__:
            yield from vars(obj).values()


class _RuleReference:
    """A rule as any pickler can write it: by key, and packed by value if no import finds it."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def __deepcopy__(self, memo: object) -> Rule:
        return self.rule

    def __reduce__(self) -> tuple[Any, ...]:
        packed = None
        if self.rule.module is None and not _live.packing:
            library = if_imported.cloudpickle_in_use()
            _live.packing = True
            try:
                packed = library.dumps(self.rule)
            except Exception:  # The receiver may well have the rule; if not, it says so.
                packed = None
            finally:
                _live.packing = False
        return find_rule, (self.rule.key, index.module_to_import(self.rule), packed)


# Users' pickles name these, and `product_once`. If one moves, add it to `snapshot.compat`.


def find_rule(key: str, module: str | None, packed: bytes | None) -> Rule:
    if packed is not None and index.find(key) is None:
        return pickle.loads(packed)
    try:
        return index.require(key, module)
    except (LookupError, ImportError) as error:
        raise RestoreError(f"{error}: import the module that defines {key} first") from error


def new_instance(cls: Any, *args: Any) -> Any:
    return cls.__new__(cls, *args)

"""Saves and loads what recipes and adapters cover."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from registry import Refusal, Registrar, index, products
from registry.arguments import rewound
from registry.declarations import is_declared
from registry.products import Origin
from registry.registrar import find_registrar
from registry.rules import Adapter, Recipe, Rule
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.context import DecodeContext
from snapshot.codec.spares import Spares
from snapshot.codec.types import instance_state
from snapshot.core.error_text import describe
from snapshot.errors import RestoreError, SnapshotError
from snapshot.stream_format import stream
from snapshot.stream_format.header import Header
from snapshot.stream_format.stream import Reduction

_WEAK: Any = (weakref.ref, *weakref.ProxyTypes)


class RuleReducer(ABC):
    """How an object is saved by its rule, be it to the stream or to plain pickle.

    A subclass names the functions that a load calls, and says how rules and states are written.
    """

    product_by: Any
    rebuild_by: Any
    allocate_by: Any
    fill_by: Any

    @abstractmethod
    def use(self, rule: Rule) -> Any:
        """What stands for `rule` in a reduction."""

    @abstractmethod
    def serial(self, product: object) -> Any:
        """The same each time: a product is met again if its arguments lead back to it."""

    def prepare(self, *values: Any) -> tuple[Any, ...]:
        """What stands for these values in a reduction."""
        return values

    def state_by(self, rule: Rule | None, obj: object) -> tuple[Any, ...] | None:
        """The rule, its version and the state. None if the rule has none for this instance."""
        if rule is None or rule.get_state is None:
            return None
        saved = rule.get_state(obj)
        return (
            None
            if saved is NotImplemented
            else (self.use(rule), rule.version, *self.prepare(saved))
        )

    def product(self, origin: Origin, obj: object) -> Reduction:
        call = origin.call
        if call.has_iterator():
            raise Refusal(
                f"its recipe {origin.recipe.key} was given an iterator, which cannot be read "
                "again: pass a list"
            )
        given = self.prepare(call.args, call.kwargs, call.rewinds(instance_state.saved_attributes))
        args = (self.use(origin.recipe), self.serial(obj), *given)
        packed = self.state_by(products.state_rule(obj), obj)
        if packed is None:
            return self.product_by, args
        return stream.filled(self.product_by, args, self.fill_by, packed)

    def adapted(self, adapter: Adapter, obj: object) -> Reduction:
        """None if the adapter declines this instance."""
        packed = self.state_by(adapter, obj)
        if packed is None:
            return None
        if adapter.allocate is None:
            return self.rebuild_by, packed
        args = (packed[0], *self.prepare(type(obj)))
        return stream.filled(self.allocate_by, args, self.fill_by, packed)


class StreamRuleReducer(RuleReducer):
    """Notes in the header each rule that one stream uses."""

    product_by, rebuild_by = stream.product, stream.rebuilt
    allocate_by, fill_by = stream.allocated, stream.fill_by_rule

    def __init__(self, header: Header, bindings: Bindings) -> None:
        self._header = header
        self._bindings = bindings
        self._serials: dict[int, int] = {}
        self._rebuilt: set[int] = set()

    def use(self, rule: Rule) -> str:
        self._header.rules.add((rule.key, rule.version, index.module_to_import(rule) or ""))
        if rule.module is None:
            self._bindings.rules[rule.key] = rule
        return rule.key

    def serial(self, product: object) -> int:
        return self._serials.setdefault(id(product), len(self._serials))

    def registrar(self, registrar: Registrar) -> Reduction:
        _, args, attributes = registrar.__reduce__()
        return stream.filled(stream.registrar, args, stream.fill_attributes, (attributes or {},))

    def adapted(self, adapter: Adapter, obj: object) -> Reduction:
        reduction = super().adapted(adapter, obj)
        if reduction and adapter.allocate is None:
            # Met again before it is written. A weak reference may be: it ignores its target.
            if id(obj) in self._rebuilt and not issubclass(type(obj), _WEAK):
                raise Refusal(
                    f"the state that adapter {adapter.key} gave leads back to the object: "
                    "give the adapter allocate= and set_state="
                )
            self._rebuilt.add(id(obj))
        return reduction


def make_product(
    recipe: Recipe, args: Any, kwargs: Any, rewinds: Any, spares: Spares | None = None
) -> Any:
    with rewound(rewinds, (args, kwargs)):
        spare = spares and spares.take(recipe, args=args, kwargs=kwargs)
        return products.build(recipe, args, kwargs) if spare is None else spare


# Users' plain pickles name the next three. If one moves, add it to `snapshot.compat`.


def rebuild(adapter: Any, version: int, saved: Any, spare: object = None) -> Any:
    if spare is None and adapter.rebuild is not None:
        return adapter.rebuild(adapter.upgraded(saved, version))
    obj = allocate(adapter, adapter.cls) if spare is None else spare
    fill(obj, (adapter, version, saved))
    return obj


def allocate(adapter: Any, cls: type) -> Any:
    if getattr(adapter, "allocate", None) is None:
        raise RestoreError(f"adapter {adapter.key} had allocate= at the save, and needs it to load")
    return adapter.allocate(cls)


def fill(obj: object, packed: tuple[Rule, int, Any]) -> None:
    rule, version, saved = packed
    if rule.set_state is None:
        raise RestoreError(f"{rule.key} saved a state, and now has no set_state to take it")
    rule.set_state(obj, rule.upgraded(saved, version))


class RuleBuilder:
    """The stream's constructors for what recipes and adapters cover."""

    def __init__(self, context: DecodeContext) -> None:
        self._context = context
        self._modules = {key: module for key, _, module in context.header.rules}
        self._filled: dict[int, object] = {}
        self._products: dict[int, Any] = {}

    registrar = staticmethod(find_registrar)

    def rule(self, key: str) -> Any:
        return self._context.bindings.rule(key, self._modules.get(key, ""))

    def factory(self, key: str) -> Any:
        return products.factory_of(self._recipe(key))

    def product(self, key: str, serial: int, args: Any, kwargs: Any, rewinds: Any) -> Any:
        if serial not in self._products:
            recipe = self._recipe(key)
            self._context.hooks.run_within([args, kwargs, rewinds])
            with _blaming(f"recipe {key}"):
                spares = self._context.spares
                self._products[serial] = make_product(recipe, args, kwargs, rewinds, spares)
        return self._products[serial]

    def rebuilt(self, key: str, version: int, saved: Any) -> Any:
        adapter = self.rule(key)
        with _blaming(f"adapter {key}"):
            return self._whole(rebuild(adapter, version, saved, self._context.spares.take(adapter)))

    def allocated(self, key: str, cls: type) -> Any:
        adapter = self.rule(key)
        with _blaming(f"adapter {key}"):
            spare = self._context.spares.take(adapter, cls)
            return allocate(adapter, cls) if spare is None else spare

    def fill_by_rule(self, obj: object, saved: tuple[str, int, Any]) -> None:
        # Some versions of pickle give a product that is on a cycle its state twice.
        if id(obj) in self._filled:
            return
        self._filled[id(obj)] = obj
        key, version, contents = saved
        rule = self.rule(key)
        with _blaming(f"set_state of {key}"):
            fill(obj, (rule, version, contents))
        self._whole(obj)

    def _recipe(self, key: str) -> Recipe:
        recipe = self.rule(key)
        if not isinstance(recipe, Recipe):
            raise RestoreError(f"{key} was a recipe at the save, and is now an adapter")
        return recipe

    def _whole(self, obj: Any) -> Any:
        if is_declared(type(obj)):
            self._context.hooks.add(obj)
        return obj


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except (SnapshotError, MemoryError):
        raise
    except Exception as error:
        raise RestoreError(f"{culprit} raised {describe(error)}") from error

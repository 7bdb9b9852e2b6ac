"""Writes what recipes and adapters cover."""

import weakref
from typing import Any

from registry import Refusal, Registrar, index, products
from registry.products import Origin
from registry.rules import Adapter, Rule
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.types import instance_state
from snapshot.stream_format import stream
from snapshot.stream_format.header import Header
from snapshot.stream_format.stream import Reduction

_WEAK: Any = (weakref.ref, *weakref.ProxyTypes)


class RuleReducer:
    """Notes in the header each rule that one stream uses."""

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

    def state_by(self, rule: Rule, obj: object) -> tuple[str, int, Any] | None:
        saved = NotImplemented if rule.get_state is None else rule.get_state(obj)
        return None if saved is NotImplemented else (self.use(rule), rule.version, saved)

    def registrar(self, registrar: Registrar) -> Reduction:
        _, args, attributes = registrar.__reduce__()
        return stream.filled(stream.registrar, args, stream.fill_attributes, (attributes or {},))

    def product(self, origin: Origin, obj: object) -> Reduction:
        call = origin.call
        if call.has_iterator():
            raise Refusal(
                f"its recipe {origin.recipe.key} was given an iterator, which cannot be read "
                "again: pass a list"
            )
        # It is met again before it is written if its arguments lead back to it.
        serial = self._serials.setdefault(id(obj), len(self._serials))
        rewinds = call.rewinds(instance_state.saved_attributes)
        args = (self.use(origin.recipe), serial, call.args, call.kwargs, rewinds)
        rule = products.state_rule(obj)
        if rule is None or (packed := self.state_by(rule, obj)) is None:
            return stream.product, args
        return stream.filled(stream.product, args, stream.fill_by_rule, packed)

    def adapted(self, adapter: Adapter, obj: object) -> Reduction:
        """None if the adapter declines this instance."""
        packed = self.state_by(adapter, obj)
        if packed is None:
            return None
        if adapter.allocate is not None:
            args = (adapter.key, type(obj))
            return stream.filled(stream.allocated, args, stream.fill_by_rule, packed)
        # Met again before it is written. A weak reference may be: it does not look at its target.
        if id(obj) in self._rebuilt and not issubclass(type(obj), _WEAK):
            raise Refusal(
                f"the state that adapter {adapter.key} gave leads back to the object: "
                "give the adapter allocate= and set_state="
            )
        self._rebuilt.add(id(obj))
        return stream.rebuilt, packed

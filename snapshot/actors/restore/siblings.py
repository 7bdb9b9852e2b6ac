"""Tells apart the actor classes that were made from one class, and so have one name."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from ray.actor import ActorClass

from snapshot.actors import classes, internals
from snapshot.actors.options import to_plain
from snapshot.catalog import Kind, Node
from snapshot.errors import ROOT, RestoreError


class _Form(NamedTuple):
    """All that an actor takes from its class. The values of options come from its record."""

    transient: frozenset[str]
    recover: bool
    options: frozenset[str]

    @classmethod
    def of(cls, declared: Mapping[str, Any], options: Mapping[str, Any]) -> Self:
        transient = frozenset(declared.get("transient", ()))
        return cls(transient, bool(declared.get("recover")), frozenset(options))

    def distance(self, saved: "_Form") -> tuple[int, ...]:
        return (
            len(self.transient ^ saved.transient),
            self.recover != saved.recover,
            len(self.options - saved.options),
            len(saved.options - self.options),
        )


class Siblings:
    def __init__(self, newest: ActorClass) -> None:
        self._written = internals.user_class(newest)
        self._has_plain = classes.has_plain_actor_class(self._written)
        self._by_form: dict[_Form, ActorClass] = {}
        self._by_options: dict[tuple[_Form, str], ActorClass] = {}
        for each in classes.siblings(newest):
            # One of a lower version has been replaced, as when a notebook's cell runs again.
            if _version(each) >= _version(newest):
                options = to_plain(internals.default_options(each))
                form = _Form.of(classes.declared_by(each), options)
                self._by_form[form] = self._by_options[form, _text(options)] = each

    def closest_to(self, node: Node) -> ActorClass | type:
        """The one that is declared most like the saved one. Arguments may have been edited."""
        if self._has_plain and not node.declared:
            return self._written
        saved = _Form.of(node.declared, node.options)
        if node.kind is Kind.ACTOR_CLASS and (saved, _text(node.options)) in self._by_options:
            return self._by_options[saved, _text(node.options)]
        newest_first = reversed(self._by_form)
        best, *others = sorted(newest_first, key=lambda form: form.distance(saved))
        for form in others:
            is_as_close = form.distance(saved)[0] == best.distance(saved)[0]
            if is_as_close and form.transient != best.transient:
                raise RestoreError(
                    f"{node.path or ROOT} was saved with transient={sorted(saved.transient)}. Of "
                    f"today's actor classes of {node.class_name}, one has {sorted(best.transient)} "
                    f"and one {sorted(form.transient)}: let the right one keep more of the old list"
                )
        return self._by_form[best]


def _version(actor_class: ActorClass) -> Any:
    return classes.declared_by(actor_class).get("version") or 1


def _text(options: Mapping[str, Any]) -> str:
    return repr(sorted(options.items()))

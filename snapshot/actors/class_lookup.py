"""Finds today's actor class and names for each node of a snapshot, before any actor starts."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from ray.actor import ActorClass

from snapshot import codec
from snapshot.actors import class_registry, decorator
from snapshot.actors.options import to_plain
from snapshot.actors.restore.coordinator import ResolvedCode
from snapshot.core.catalog import Catalog, Kind, Node
from snapshot.errors import ROOT, RestoreError
from snapshot.ray_compat import (
    actor_classes,
    actor_creation,
)


def find_code(
    catalog: Catalog,
    needed: list[int],
    renames: Mapping[str, Any] | None = None,
    resumes: bool = False,
) -> ResolvedCode:
    nodes = {number: catalog.nodes[number] for number in needed}
    encoded = {number: node for number, node in nodes.items() if node.part is not None}
    # An actor with a runtime environment of its own may have modules that the driver lacks.
    apart = {number for number, node in encoded.items() if node.options.get("runtime_env")}
    keys = {number: (repr(node.header), number in apart) for number, node in encoded.items()}
    headers = {keys[number]: dict(node.header) for number, node in encoded.items()}
    known = class_registry.known()
    programs = {keys[number]: node.header for number, node in encoded.items() if number or resumes}
    strict = codec.bind(
        [header for (_, lenient), header in headers.items() if not lenient],
        renames=renames,
        extra_names=list(dict.fromkeys(n.class_name for n in nodes.values() if n.class_name)),
        known=known,
        programs=[header for (_, lenient), header in programs.items() if not lenient],
    )
    lenient = codec.bind(
        [header for (_, lenient), header in headers.items() if lenient],
        renames=renames,
        strict=False,
        programs=[header for (_, lenient), header in programs.items() if lenient],
    )
    bindings = {key: (lenient if key[1] else strict).for_header(h) for key, h in headers.items()}
    siblings = {
        name: SameNamedClasses(cls)
        for name, cls in strict.extras.items()
        if isinstance(cls, ActorClass) and cls is known.get(name) and name not in (renames or {})
    }
    found = {
        number: _actor_class(
            node, siblings[name].closest_to(node) if name in siblings else strict.extras[name]
        )
        for number, node in nodes.items()
        if (name := node.class_name)
    }
    return ResolvedCode({number: bindings[key] for number, key in keys.items()}, found)


def _actor_class(node: Node, found: Any) -> ActorClass:
    if not isinstance(found, type | ActorClass):
        raise RestoreError(f"the actor class {node.class_name} is now {found!r}, which is no class")
    if node.kind is Kind.ACTOR_CLASS:
        return decorator.as_actor_class(found, node)
    actor_class = decorator.restorable(found, node)
    codec.check_header(dict(node.header), actor_creation.instantiated_class(actor_class))
    return actor_class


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


class SameNamedClasses:
    """The actor classes that were made from one class, and so have one name."""

    def __init__(self, newest: ActorClass) -> None:
        self._written = actor_classes.user_class(newest)
        self._has_plain = class_registry.has_plain_actor_class(self._written)
        self._by_form: dict[_Form, ActorClass] = {}
        self._by_options: dict[tuple[_Form, str], ActorClass] = {}
        for each in class_registry.siblings(newest):
            # One of a lower version has been replaced, as when a notebook's cell runs again.
            if _version(each) >= _version(newest):
                options = to_plain(actor_creation.default_options(each))
                form = _Form.of(class_registry.declared_by(each), options)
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
                    f"the actor classes of {node.class_name}, one has {sorted(best.transient)} "
                    f"and one {sorted(form.transient)}: let the right one keep more of the old list"
                )
        return self._by_form[best]


def _version(actor_class: ActorClass) -> Any:
    return class_registry.declared_by(actor_class).get("version") or 1


def _text(options: Mapping[str, Any]) -> str:
    return repr(sorted(options.items()))

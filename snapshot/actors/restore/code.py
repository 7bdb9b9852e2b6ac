"""Finds today's code for the nodes of a snapshot, before any actor starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ray.actor import ActorClass

from snapshot import codec
from snapshot.actors import classes, decorator, internals
from snapshot.actors.restore.siblings import Siblings
from snapshot.catalog import Catalog, Kind, Node
from snapshot.errors import RestoreError


@dataclass(frozen=True)
class Code:
    """By node."""

    bindings: dict[int, "codec.Bindings"]
    classes: dict[int, ActorClass]


def find_code(catalog: Catalog, needed: list[int], renames: Mapping[str, Any] | None) -> Code:
    nodes = {number: catalog.nodes[number] for number in needed}
    encoded = {number: node for number, node in nodes.items() if node.part is not None}
    # An actor with a runtime environment of its own may have modules that the driver lacks.
    apart = {number for number, node in encoded.items() if node.options.get("runtime_env")}
    keys = {number: (repr(node.header), number in apart) for number, node in encoded.items()}
    headers = {keys[number]: dict(node.header) for number, node in encoded.items()}
    known = classes.known()
    strict = codec.bind(
        [header for (_, lenient), header in headers.items() if not lenient],
        renames=renames,
        extra_names=list(dict.fromkeys(n.class_name for n in nodes.values() if n.class_name)),
        known=known,
    )
    lenient = codec.bind(
        [header for (_, lenient), header in headers.items() if lenient],
        renames=renames,
        strict=False,
    )
    bindings = {key: (lenient if key[1] else strict).for_header(h) for key, h in headers.items()}
    siblings = {
        name: Siblings(cls)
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
    return Code({number: bindings[key] for number, key in keys.items()}, found)


def _actor_class(node: Node, found: Any) -> ActorClass:
    if not isinstance(found, type | ActorClass):
        raise RestoreError(f"the actor class {node.class_name} is now {found!r}, which is no class")
    if node.kind is Kind.ACTOR_CLASS:
        return decorator.as_actor_class(found, node)
    actor_class = decorator.restorable(found, node)
    codec.check_header(dict(node.header), internals.instantiated_class(actor_class))
    return actor_class

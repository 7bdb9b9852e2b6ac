"""Tells apart the actor classes that were made from one class, and so have one name."""

from typing import Any

from ray.actor import ActorClass

from snapshot.actors import classes, internals
from snapshot.actors.options import to_plain
from snapshot.catalog import Node
from snapshot.errors import ROOT, RestoreError


def closest_to(node: Node, newest: ActorClass) -> ActorClass | type:
    """The one that is declared most like the saved one. Arguments may have been edited since."""
    written = internals.user_class(newest)
    if not node.declared and classes.has_plain_actor_class(written):
        return written
    siblings = classes.siblings(newest)
    best = max(reversed(siblings), key=lambda each: _likeness(each, node))
    choices = {_transient(classes.declared_by(each)) for each in siblings}
    if len(choices) > 1 and _transient(node.declared) not in choices:
        raise RestoreError(
            f"{node.path or ROOT} was saved with transient={sorted(_transient(node.declared))}, "
            f"and none of today's actor classes of {node.class_name} has that. Choose one with "
            f"renames={{{node.class_name!r}: TheActorClass}}"
        )
    return best


def _likeness(actor_class: ActorClass, node: Node) -> tuple[int, ...]:
    today, saved = classes.declared_by(actor_class), node.declared
    options = to_plain(internals.default_options(actor_class))
    return (
        _transient(today) == _transient(saved),
        today.get("version") == saved.get("version"),
        today.get("recover") == saved.get("recover"),
        sum(1 if node.options.get(name) == value else -1 for name, value in options.items()),
    )


def _transient(declared: Any) -> frozenset[str]:
    return frozenset(declared.get("transient", ()))

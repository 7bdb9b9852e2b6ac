"""cloudpickle's table of the classes that it has sent or received by value, and how it sends one.

Importing this does not import Ray.
"""

from typing import Any

from snapshot.ray_compat.if_imported import cloudpickle_in_use as _library


def tracked() -> list[type]:
    """Oldest first."""
    table = _library()._DYNAMIC_CLASS_TRACKER_BY_CLASS
    return [each for each in list(table) if isinstance(each, type)]


def id_of(cls: type) -> str | None:
    """The same in the process that sent a class and in all that received it."""
    return _library()._DYNAMIC_CLASS_TRACKER_BY_CLASS.get(cls)


def assign_id(cls: type) -> str:
    """The id that `cls` has, or will have once it is sent."""
    return _library()._get_or_create_tracker_id(cls)


def with_id(class_id: str) -> type | None:
    return _library()._DYNAMIC_CLASS_TRACKER_BY_ID.get(class_id)


def take_apart(cls: type) -> tuple[str, str, list[Any], Any]:
    """Whether it is a "class" or an "enum", its id, and what `make_empty` and `fill` take."""
    maker, (*skeleton, class_id, _spare), state, *_ = _library()._dynamic_class_reduce(cls)
    return "enum" if maker.__name__ == "_make_skeleton_enum" else "class", class_id, skeleton, state


def make_empty(kind: str, class_id: str, skeleton: tuple[Any, ...]) -> type:
    library = _library()
    maker = library._make_skeleton_enum if kind == "enum" else library._make_skeleton_class
    return maker(*skeleton, class_id, None)


def fill(cls: type, state: tuple[Any, ...]) -> None:
    _library()._class_setstate(cls, state)

"""Spells the single values that a stream holds as bytes: times, and arrays without dimensions."""

import datetime
from contextlib import suppress
from typing import Any

from snapshot import inspection
from snapshot.cli.formatting import literal, shortened
from snapshot.errors import CorruptError
from snapshot.inspection.plain_data import PlainReader

_TIMES: dict[str, Any] = {
    f"datetime.{name}": getattr(datetime, name)
    for name in ("datetime", "date", "time", "timedelta", "timezone")
}
_ITEM_BYTES = 1024


def text_of(value: inspection.Description) -> str:
    """Nothing for any other value, or for one that cannot be read."""
    contents = value.contents
    with suppress(CorruptError, ValueError, TypeError, IndexError, OverflowError):
        if value.type_name in _TIMES:
            return shortened(_time(value))
        if isinstance(contents, inspection.Layout):
            return shortened(_element(contents))
        is_encoded = isinstance(contents, inspection.Constant) and type(contents.value) is bytes
        if is_encoded and value.kind == "constant" and value.type_name.startswith("numpy."):
            saved = inspection.Value(value.part, value.term)
            plain = PlainReader("").read(inspection.LazyPath(), saved)
            return plain if "time" in value.type_name else literal(plain)
    return ""


def is_time(value: inspection.Description) -> bool:
    """Whether it is one of `datetime`'s, whose text says all that its members do."""
    return value.type_name in _TIMES and bool(text_of(value))


def _element(layout: inspection.Layout) -> str:
    if layout.shape or layout.nbytes > _ITEM_BYTES:
        return ""
    from snapshot.inspection import arrays  # Late, since it imports numpy.

    return str(arrays.read(layout)[()]) if arrays.is_readable(layout) else ""


def _time(value: inspection.Description) -> str:
    arguments = _arguments(value)
    if value.type_name == "datetime.timezone":
        return str(datetime.timezone(datetime.timedelta(*_terms(_arguments(arguments[0])))))
    if value.type_name == "datetime.timedelta":
        return str(datetime.timedelta(*_terms(arguments)))
    data, *zones = arguments
    return " ".join([str(_TIMES[value.type_name](data.term)), *map(_zone, zones)])


def _zone(zone: inspection.Description) -> str:
    """A `ZoneInfo` is made from its key."""
    if zone.type_name == "datetime.timezone":
        return _time(zone)
    names = [term for term in _terms(_arguments(zone)) if type(term) is str]
    return names[0] if names else zone.type_name


def _arguments(value: inspection.Description) -> list[inspection.Description]:
    if isinstance(value.contents, inspection.Constant):
        return [inspection.describe(inspection.Value(value.part, value.contents.value))]
    given = inspection.describe(inspection.Value(value.part, value.entries.get(".__args__")))
    return [inspection.describe(each) for _, each in given.members()]


def _terms(values: list[inspection.Description]) -> list[Any]:
    return [each.term for each in values]

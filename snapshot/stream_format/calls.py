"""Values that exist only in the stream, for a reducer that writes one call inside another."""

from collections.abc import Iterable, Sequence
from typing import Any

from snapshot.stream_format import stream
from snapshot.stream_format.stream import Reduction


class Call:
    """Is written as that reduction, and so loads as its result."""

    __slots__ = ("reduction",)

    def __init__(self, *reduction: Any) -> None:
        self.reduction: Reduction = reduction


def shown(
    value: object,
    attributes: dict[str, Any],
    chunks: Sequence[object] = (),
    columns: Iterable[tuple[object, object]] = (),
) -> Call:
    """Loads as `value`. Paths, `inspect` and `arrays` see the other arguments in its place.

    `chunks` are arrays that make up its elements, and `columns` pairs labels with members.
    """
    return Call(stream.shown, (value, attributes, tuple(chunks), tuple(columns)))

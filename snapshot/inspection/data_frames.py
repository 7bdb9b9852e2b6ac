"""The columns of data frames that are not stored as one array each."""

from collections.abc import Sequence
from typing import Any

from snapshot.inspection.model import Description, Layout
from snapshot.inspection.streams import ParsedStream, is_a
from snapshot.inspection.type_names import text_of, type_name_of


def row(matrix: Description, number: int) -> tuple[Layout, list[Any]]:
    """pandas keeps columns of one dtype as the rows of a matrix. Objects are a row's items."""
    whole = matrix.contents
    if not isinstance(whole, Layout) or type(number) is not int:
        raise ValueError("a column lies in something that is not an array")
    count, length = whole.shape
    if not 0 <= number < count:
        raise ValueError("a column lies outside its matrix")
    layout = Layout(whole.part, whole.dtype, (length,), row=(whole, number))
    return layout, matrix.items[number * length : (number + 1) * length]


def joined(chunks: Sequence[Description]) -> Layout | None:
    """Arrow keeps a column in chunks. They are one array if each is a plain vector."""
    layouts = tuple(each.contents for each in chunks if isinstance(each.contents, Layout))
    if len(layouts) < len(chunks) or any(each.length for each in chunks):
        return None
    first = layouts[0]
    if any(len(each.shape) != 1 or each.dtype != first.dtype or each.chunks for each in layouts):
        return None
    length = sum(each.shape[0] for each in layouts)
    return Layout(first.part, first.dtype, (length,), chunks=layouts)


def arrow_type(part: ParsedStream, state: Any) -> str:
    """From the state of an Arrow array. Its buffers do not tell text from bytes."""
    for key, kind in part.entries(state) if is_a(state, "dict") else ():
        if key == "type" and type_name_of(part, kind) == "pyarrow.lib.type_for_alias":
            return text_of(part.arguments(kind)[0])
    return ""

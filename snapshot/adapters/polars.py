"""polars' frames and series. Their own pickling copies all, so columns go as Arrow's arrays."""

import importlib.util
from typing import Any

import polars as pl

from registry import Registrar, index
from snapshot.stream_format.calls import shown

registrar = Registrar("snapshot.polars")

_SAME_IN_ARROW = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Decimal, pl.Boolean, pl.String, pl.Binary),
    *(pl.Date, pl.Datetime, pl.Duration, pl.Time),
)

if _HAS_ARROW := hasattr(pl, "CompatLevel") and importlib.util.find_spec("pyarrow") is not None:
    # Not left to the next save: this one is about to meet Arrow's arrays.
    index.require("snapshot.arrow:Array", "snapshot.adapters.arrow")


def _is_same_in_arrow(dtype: Any) -> bool:
    if isinstance(dtype, pl.List | pl.Array):
        return _is_same_in_arrow(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return bool(dtype.fields) and all(_is_same_in_arrow(each.dtype) for each in dtype.fields)
    return isinstance(dtype, _SAME_IN_ARROW)


def _series_state(series: Any) -> Any:
    is_enum = isinstance(series.dtype, pl.Enum)
    stored = series.to_physical() if is_enum else series
    flags = [flag for flag, is_set in series.flags.items() if is_set]
    if not (_HAS_ARROW and len(series) and _is_same_in_arrow(stored.dtype)):
        if series.n_chunks() < 2:
            return NotImplemented
        # Its own pickling joins the chunks, and a frame's other columns would follow suit.
        return {"parts": series.get_chunks(), "flags": flags, "name": series.name}
    # Chunk by chunk, since `to_arrow` would join them. They also decide the order of a sum.
    chunks = [each.to_arrow(compat_level=pl.CompatLevel.newest()) for each in stored.get_chunks()]
    members = {"name": series.name}
    if is_enum:
        members["categories"] = series.dtype.categories.to_list()
    return shown({"chunks": chunks, "flags": flags, **members}, members, chunks)


def _set_series(series: Any, state: dict[str, Any]) -> None:
    parts: Any = state.get("parts") or [pl.from_arrow(each) for each in state["chunks"]]
    if "categories" in state:
        categories = pl.Series(state["categories"], dtype=pl.Enum(state["categories"]))
        parts = [categories.gather(part) for part in parts]
    made = pl.concat(parts, rechunk=False)
    if {"SORTED_ASC", "SORTED_DESC"}.intersection(state["flags"]):
        made = made.set_sorted(descending="SORTED_DESC" in state["flags"])
    series._s = made.alias(state["name"])._s


def _frame_state(frame: Any) -> Any:
    if not (_HAS_ARROW and frame.width):
        return NotImplemented
    columns = frame.get_columns()
    return shown({"columns": columns}, {}, columns=zip(frame.columns, columns, strict=True))


def _set_frame(frame: Any, state: dict[str, Any]) -> None:
    frame._df = pl.DataFrame({column.name: column for column in state["columns"]})._df


registrar.adapter(
    pl.Series, get_state=_series_state, allocate=object.__new__, set_state=_set_series, pickles=True
)
registrar.adapter(
    pl.DataFrame,
    get_state=_frame_state,
    allocate=object.__new__,
    set_state=_set_frame,
    pickles=True,
)

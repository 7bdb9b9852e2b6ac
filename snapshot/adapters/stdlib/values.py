"""Small things that pickle refuses although they are easy to make again."""

import ast
import csv
import gc
import io
import itertools
import random
import struct
import sys
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import numpy as np

from registry import Refusal, Registrar

registrar = Registrar("snapshot.values")

_DIALECT = ("delimiter", "doublequote", "escapechar", "lineterminator", "quotechar", "quoting")


def _check_spent(generator: Any) -> None:
    if generator.gi_frame is not None:
        raise Refusal("build it with a recipe that records its position")


def _spent_generator(_: None) -> Iterator[None]:
    generator = (nothing for nothing in [None])
    generator.close()
    return generator


def _view_state(view: memoryview) -> dict[str, Any]:
    # As an array, it shares memory again with the arrays and the bytearray that it shared with.
    return {"obj": np.asarray(view), "format": view.format}


def _rebuild_view(state: dict[str, Any]) -> memoryview:
    view: Any = memoryview(state["obj"])
    if view.format != state["format"] and view.c_contiguous and len(state["format"]) == 1:
        view = view.cast("B").cast(state["format"], view.shape)
    return view


def _csv_state(writer: Any) -> dict[str, Any]:
    # It keeps nothing of its file but the `write` method, and does not show even that.
    (write,) = (v for v in gc.get_referents(writer) if hasattr(v, "__self__"))
    dialect = {name: getattr(writer.dialect, name) for name in _DIALECT}
    return {"file": write.__self__, "dialect": dialect}


def _count_arguments(counter: Any) -> Any:
    # Python 3.14 cannot pickle it, and only its repr tells where it stands.
    try:
        return ast.literal_eval(f"{repr(counter).removeprefix('count')[:-1]},)")
    except (ValueError, SyntaxError):
        return NotImplemented


registrar.adapter(
    itertools.count,
    get_state=_count_arguments,
    rebuild=lambda args: itertools.count(*args),
    pickles=sys.version_info < (3, 14),
)
registrar.adapter(GeneratorType, get_state=_check_spent, rebuild=_spent_generator)
registrar.adapter(memoryview, get_state=_view_state, rebuild=_rebuild_view)
registrar.adapter(struct.Struct, get_state=lambda layout: layout.format, rebuild=struct.Struct)
registrar.adapter(
    random.SystemRandom, get_state=lambda _: None, rebuild=lambda _: random.SystemRandom()
)
registrar.adapter(
    type(csv.writer(io.StringIO())),
    name="csv.writer",
    get_state=_csv_state,
    rebuild=lambda state: csv.writer(state["file"], **state["dialect"]),
)

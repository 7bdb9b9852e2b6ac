"""Paths into a graph, spelled as in Python: `population[3].solver.weights`."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeAlias

from snapshot.errors import ROOT

_NAME = re.compile(r"(?!\d)\w+")
_QUOTED_OR_BRACKET = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\]""")


@dataclass(frozen=True)
class Attribute:
    name: str


@dataclass(frozen=True)
class Item:
    """An index or a key."""

    key: Any


Step: TypeAlias = Attribute | Item


def format(steps: Iterable[Step]) -> str:
    """Spell a path. The root is the empty string."""
    return "".join(map(_spell, steps)).removeprefix(".")


def join(outer: str, inner: str) -> str:
    """The path of `inner` within the value at `outer`."""
    return f"{outer}.{inner}" if outer and inner and not inner.startswith("[") else outer + inner


def parse(text: str) -> tuple[Step, ...]:
    """The inverse of `format`, for keys that are literals. Nothing in `text` is run."""
    if not isinstance(text, str):
        raise TypeError(f"a path is a string such as 'population[3].solver', not {text!r}")
    steps: list[Step] = []
    at = len(text) if text == ROOT else 0
    while at < len(text):
        if text[at] == "[":
            ends = (m.start() for m in _QUOTED_OR_BRACKET.finditer(text, at) if m[0] == "]")
            end = next(ends, None)
            if end is None:
                raise ValueError(f"the path {text!r} has a '[' that is never closed")
            steps.append(Item(_literal(text[at + 1 : end], text)))
            at = end + 1
        elif (not steps or text[at] == ".") and (name := _NAME.match(text, at + bool(steps))):
            steps.append(Attribute(name[0]))
            at = name.end()
        else:
            raise ValueError(
                f"the path {text!r} cannot be read from {text[at:]!r} on: "
                "spell it as in Python, such as population[3].solver or ['policies']['p7']"
            )
    return tuple(steps)


def is_attribute(name: object) -> bool:
    """Whether `name` can follow a dot."""
    return type(name) is str and _NAME.fullmatch(name) is not None


def member(name: Any) -> Step:
    """The step to a member of a torch module, which may be called `0` or `my-layer`."""
    if is_attribute(name):
        return Attribute(name)
    return Item(int(name) if isinstance(name, str) and name.isdecimal() else name)


def _spell(step: Step) -> str:
    return f".{step.name}" if isinstance(step, Attribute) else f"[{_spell_key(step.key)}]"


def _spell_key(key: Any) -> str:
    if isinstance(key, Enum):
        return f"{type(key).__name__}.{key.name}"
    if type(key).__module__ == "numpy" and hasattr(key, "item"):
        key = key.item()
    if key is None or type(key) in (bool, int, float, str, bytes):
        return repr(key)
    if isinstance(key, tuple):
        return f"({', '.join(map(_spell_key, key))}{',' if len(key) == 1 else ''})"
    # Its own repr may be long, may fail and may hold an address.
    return f"<{type(key).__name__}>"


def _literal(source: str, path: str) -> Any:
    try:
        key = ast.literal_eval(source.strip())
        hash(key)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(
            f"in the path {path!r}, {source!r} is not a number, a quoted string or a tuple of them"
        ) from None
    return key

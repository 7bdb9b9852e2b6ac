"""Paths into a graph, spelled as in Python: `population[3].solver.weights`.

A path is a row of steps, and a step is text: `.name` or `[key]`. A key that Python has no literal
for is spelled in angle brackets, as in `[<Node>]`.
"""

import ast
import re
from collections.abc import Iterable
from enum import Enum
from typing import Any

from registry.type_names import module_of
from snapshot.errors import ROOT

EVERY = "[*]"
"""The step that matches every item, in the paths of a history."""

_NAME = re.compile(r"(?!\d)\w+")
_STEP = re.compile(r"""\.\w+|\[(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\]'"])*\]""")
_NOT_A_LITERAL = re.compile(r"<[^<>]*>|[A-Za-z_]\w*\.\w|\b(nan|inf)\b")
_OTHER_WILDCARD = re.compile(r"\.\*|\[(?!\s*\*\s*\])[-\d\s,]*[:*][-\d\s,:*]*\]")
_KEY_BITS = 4096


class Spelled(str):
    """Stands for a key that is not at hand, and is its spelling."""


def attribute(name: str) -> str:
    return f".{name}"


def item(key: Any) -> str:
    return f"[{_spell(key)}]"


def member(name: str) -> str:
    """The step to a member of a torch module, which may be called `0` or `my-layer`."""
    return attribute(name) if is_attribute(name) else item(int(name) if name.isdecimal() else name)


def is_attribute(name: object) -> bool:
    """Whether `name` can follow a dot."""
    if type(name) is not str:
        return False
    return name.isidentifier() if name.isascii() else _NAME.fullmatch(name) is not None


def format(steps: Iterable[str]) -> str:
    """The path of these steps. The root is the empty string."""
    return "".join(steps).removeprefix(".")


def join(outer: str, inner: str) -> str:
    """The path of `inner` within the value at `outer`."""
    return f"{outer}.{inner}" if outer and inner and not inner.startswith("[") else outer + inner


def parse(path: str, *, wildcards: bool = False) -> list[str]:
    """The steps of a path that a user wrote, each in its usual spelling. Nothing in it is run."""
    if not isinstance(path, str):
        raise TypeError(f"a path is a string such as 'population[3].solver', not {path!r}")
    rest = "" if path in ("", ROOT) else path if path.startswith("[") else f".{path}"
    steps: list[str] = []
    at = 0
    while at < len(rest):
        if wildcards and _OTHER_WILDCARD.match(rest, at):
            raise ValueError(
                f"in the path {path!r}, write {EVERY} for every item, as in "
                f"{format([*steps, EVERY])}, and give each axis its own brackets. A path has no "
                "slices"
            )
        if (step := _STEP.match(rest, at)) is None:
            if rest[at] == "[":
                raise ValueError(f"the path {path!r} has a '[' that is never closed")
            raise ValueError(
                f"the path {path!r} cannot be read from {rest[at:] if at else path!r} on: "
                "spell it as in Python, such as population[3].solver or ['policies']['p7']"
            )
        is_wildcard = step[0][1:-1].strip() == "*"
        if is_wildcard and not wildcards:
            raise ValueError(f"in the path {path!r}, name one item: only history takes {EVERY}")
        steps.append(EVERY if is_wildcard else _respelled(step[0], path))
        at = step.end()
    return steps


def index_of(step: str) -> int | None:
    """The number in a step such as `[3]` or `[-1]`."""
    is_index = step[0] == "[" and step[1:-1].removeprefix("-").isdecimal()
    return int(step[1:-1]) if is_index else None


def _respelled(step: str, path: str) -> str:
    if step.startswith("."):
        return item(int(step[1:])) if step[1:].isdecimal() else step  # As in a `state_dict`.
    try:
        key = ast.literal_eval(step[1:-1].strip())
        hash(key)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _NOT_A_LITERAL.search(step):
            return step
        raise ValueError(
            f"in the path {path!r}, {step[1:-1]!r} is not a number, a quoted string or a tuple of "
            "them"
        ) from None
    return item(key)


def _spell(key: Any) -> str:
    if type(key) is Spelled:
        return key
    if isinstance(key, Enum):
        return f"{type(key).__name__}.{key.name}"
    if module_of(type(key)) == "numpy" and hasattr(key, "item"):
        key = key.item()
    is_short_int = type(key) is int and key.bit_length() <= _KEY_BITS
    if is_short_int or key is None or type(key) in (bool, float, str, bytes):
        return repr(key)
    if isinstance(key, tuple):
        return f"({', '.join(map(_spell, key))}{',' if len(key) == 1 else ''})"
    # Its own repr may be long, may fail and may hold an address.
    return f"<{type(key).__name__}>"

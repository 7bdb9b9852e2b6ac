"""What the code of a running frame does with its variables."""

import dis
from itertools import pairwise
from types import CodeType
from typing import Any

from registry.attributes import every_attribute
from snapshot.core import bytecode

Variable = tuple[str, ...]
"""A name and any attributes after it: `("self", "population")`."""

_LOADS = ("LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF", "STORE_FAST_LOAD_FAST")
_NAMES = ("LOAD_NAME", "LOAD_GLOBAL")
_STORES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")


def value_of(variable: Variable, scope: dict[str, Any]) -> Any:
    """None if it has none. No property is run."""
    value = scope.get(variable[0])
    for name in variable[1:]:
        value = every_attribute(value).get(name)
    return value


class CodeFacts:
    """What a function or a module does with its variables, read from its bytecode."""

    COMPREHENSION = "a comprehension"

    def __init__(self, code: CodeType, call_at: int) -> None:
        self._all = bytecode.instructions(code)
        self._before = [each for each in self._all if each.offset <= call_at]

    def in_call(self) -> list[Variable]:
        """The variables that are spelled in the call under way."""
        start, end = _span(self._before[-1])
        found: list[Variable] = []
        follows = False
        for each in self._before:
            first, last = _span(each)
            inside = start <= first and last <= end
            if inside and each.opname.startswith(_LOADS):
                found += [(name,) for name in _names(each)[each.opname.startswith("STORE") :]]
                follows = True
            elif follows and each.opname == "LOAD_ATTR":
                found[-1] += (each.argval,)
            else:
                follows = False
        return list(dict.fromkeys(found))

    def around_call(self) -> set[str]:
        """The names of the functions whose arguments include the call under way."""
        start, end = _span(self._before[-1])
        names = {_span(each)[0]: each.argval for each in self._before if each.opname in _NAMES}
        found = set()
        for each in self._all:
            first, last = _span(each)
            if first < start and end <= last:
                if each.opname.startswith("CALL") and first in names:
                    found.add(names[first])
                elif each.opname == "LOAD_FAST_AND_CLEAR":
                    found.add(self.COMPREHENSION)
        return found

    def loop_targets(self) -> set[str]:
        """The names that a `for` binds."""
        targets: set[str] = set()
        owed = 0
        for each in self._all:
            if each.opname == "FOR_ITER":
                owed = 1
            elif owed > 0 and each.opname == "UNPACK_SEQUENCE":
                owed += each.argval - 1
            elif owed > 0 and each.opname.startswith(_STORES):
                names = _names(each)[: min(owed, each.opname.count("STORE"))]
                targets.update(names)
                owed -= len(names)
            else:
                owed = 0
        return targets

    def keys_written(self) -> set[object]:
        """Each `key` of a `holder.key = ...` or a `holder["key"] = ...` after the call."""
        after = self._all[len(self._before) :]
        return {each.argval for each in after if each.opname == "STORE_ATTR"} | {
            key.argval
            for key, each in pairwise(after)
            if each.opname == "STORE_SUBSCR" and key.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
        }


def _names(instruction: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13 on, one instruction may have two."""
    names = instruction.argval
    return names if isinstance(names, tuple) else (names,)


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    at = instruction.positions or dis.Positions()
    return (at.lineno or 0, at.col_offset or 0), (at.end_lineno or 0, at.end_col_offset or 0)

"""Reads from bytecode which names some code assigns."""

import dis
import functools
import itertools
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import NamedTuple


class Assignments(NamedTuple):
    """The names that some functions assign, as globals or as attributes of anything but `self`."""

    names: frozenset[str]
    incremented: frozenset[str]
    """Those among them that are changed by an operator, as in `count += 1`."""


def by_functions(codes: Iterable[CodeType], but: Iterable[CodeType] = ()) -> Assignments:
    """With the functions that are nested in them."""
    skipped = set(but)
    found = [_of(each) for code in codes for each in _nested(code) if each not in skipped]
    none: frozenset[str] = frozenset()
    return Assignments(
        none.union(*(a.names for a in found)), none.union(*(a.incremented for a in found))
    )


def still_to_come(frame: FrameType) -> set[str]:
    """The globals that a frame's own code assigns below the place where it is now."""
    stores = ("STORE_GLOBAL", "STORE_NAME")
    instructions = dis.get_instructions(frame.f_code)
    return {
        each.argval
        for each in instructions
        if each.opname in stores and each.offset > frame.f_lasti
    }


def imports(code: CodeType) -> set[str]:
    """The modules that its own `import` statements name."""
    return {each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=4096)
def _of(code: CodeType) -> Assignments:
    names, incremented = set(), set()
    after_operator = False
    for before, each in itertools.pairwise(dis.get_instructions(code)):
        is_of_self = before.argval == "self" or (
            type(before.argval) is tuple and before.argval[-1:] == ("self",)
        )
        if each.opname == "STORE_GLOBAL" or (each.opname == "STORE_ATTR" and not is_of_self):
            names.add(each.argval)
            if after_operator:
                incremented.add(each.argval)
        after_operator = each.opname == "BINARY_OP" or (
            after_operator and not each.opname.startswith(("STORE", "CALL"))
        )
    return Assignments(frozenset(names), frozenset(incremented))

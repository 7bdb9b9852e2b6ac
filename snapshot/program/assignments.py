"""Reads from bytecode which names some code assigns."""

import functools
import itertools
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import NamedTuple

from snapshot.core import bytecode


class Assignments(NamedTuple):
    """The names that some functions assign, as globals or as attributes of anything but `self`."""

    names: frozenset[str]
    incremented: frozenset[str]
    """Those among them that are changed by an operator, as in `count += 1`."""
    guards: frozenset[str]
    """Those that a function tests and assigns, and that does what lasts only for this process."""


_PROCESS_SET_UP = frozenset(
    [
        "addHandler",
        "atexit",
        "basicConfig",
        "chdir",
        "dictConfig",
        "environ",
        "fileConfig",
        "filterwarnings",
        "putenv",
        "setrecursionlimit",
        "signal",
        "simplefilter",
    ]
)


def by_functions(codes: Iterable[CodeType], but: Iterable[CodeType] = ()) -> Assignments:
    """With the functions that are nested in them."""
    skipped = set(but)
    found = [
        _of(each) for code in codes for each in bytecode.with_inner(code) if each not in skipped
    ]
    return Assignments(*(frozenset().union(*(each[at] for each in found)) for at in range(3)))


def still_to_come(frame: FrameType) -> set[str]:
    """The globals that a frame's own code assigns below the place where it is now."""
    stores = ("STORE_GLOBAL", "STORE_NAME")
    instructions = bytecode.instructions(frame.f_code)
    return {
        each.argval
        for each in instructions
        if each.opname in stores and each.offset > frame.f_lasti
    }


def imports(code: CodeType) -> set[str]:
    """The modules that its own `import` statements name."""
    return {each.argval for each in bytecode.instructions(code) if each.opname == "IMPORT_NAME"}


def _tested(code: CodeType) -> set[str]:
    """The names that decide a branch, if this code sets up the process and has no loop."""
    used = set(code.co_names)
    registers = "register" in used and not used.isdisjoint({"gym", "gymnasium"})
    if used.isdisjoint(_PROCESS_SET_UP) and not registers:
        return set()
    instructions = bytecode.instructions(code, without=["TO_BOOL"])
    if any("BACKWARD" in each.opname for each in instructions):
        return set()
    return {
        before.argval
        for before, each in itertools.pairwise(instructions)
        if before.opname in ("LOAD_GLOBAL", "LOAD_ATTR") and each.opname.startswith("POP_JUMP")
    }


@functools.lru_cache(maxsize=4096)
def _of(code: CodeType) -> Assignments:
    names, incremented = set(), set()
    after_operator = False
    for before, each in itertools.pairwise(bytecode.instructions(code)):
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
    return Assignments(frozenset(names), frozenset(incremented), frozenset(names & _tested(code)))

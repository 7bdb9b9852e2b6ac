"""Reads a function's bytecode, for the checks that go by what its code does."""

import dis
from collections.abc import Collection, Iterator
from types import CodeType


def instructions(code: CodeType, without: Collection[str] = ()) -> list[dis.Instruction]:
    """Never `EXTENDED_ARG`, which only long code has, and which would break a search for a pair."""
    skipped = {"EXTENDED_ARG", *without}
    return [each for each in dis.get_instructions(code) if each.opname not in skipped]


def with_inner(code: CodeType) -> Iterator[CodeType]:
    """The code, then that of the functions, classes and comprehensions in it, at any depth."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner(constant)

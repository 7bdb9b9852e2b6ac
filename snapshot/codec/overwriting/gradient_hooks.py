"""A tensor that is filled in place keeps its hooks, and `after_restore` may add them again."""

from collections.abc import Iterable
from functools import partial
from typing import Any


class KeptHooks:
    """The gradient hooks that some tensors had before any `after_restore` ran."""

    def __init__(self, tensors: Iterable[Any]) -> None:
        tables = (
            table
            for each in tensors
            for table in (each._backward_hooks, each._post_accumulate_grad_hooks)
        )
        self._before = [(table, set(table)) for table in tables if table]

    def drop_repeated(self) -> None:
        for table, before in self._before:
            added = {_code_of(table[key]) for key in table.keys() - before}
            for key in before & table.keys():
                if _code_of(table[key]) in added:
                    del table[key]


def _code_of(hook: Any) -> object:
    while isinstance(hook, partial):
        hook = hook.func
    return getattr(hook, "__code__", type(hook))

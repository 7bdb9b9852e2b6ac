"""Adapters that only warn: of a class whose own pickling works, but leaves state behind."""

from collections.abc import Callable
from typing import Any

from registry import Registrar, report_loss


def warn_of(registrar: Registrar, cls: type, reason: Callable[[Any], str | None]) -> None:
    """Save `cls` and its subclasses as usual, and report what `reason(obj)` says is lost."""

    def get_state(obj: object) -> Any:
        if text := reason(obj):
            report_loss(text)
        return NotImplemented

    # No state is ever stored under this adapter, so nothing calls `rebuild`.
    registrar.adapter(cls, get_state=get_state, rebuild=cls, subclasses=True, pickles=True)

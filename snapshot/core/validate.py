"""Checks on the numbers that users pass."""

import math
import numbers
import operator
from typing import Any

from snapshot.core.deadline import Deadline


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def not_negative(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, float | numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return float(value)


def seconds(timeout: Any) -> float | None:
    """A timeout, where None waits forever."""
    return Deadline(timeout).timeout

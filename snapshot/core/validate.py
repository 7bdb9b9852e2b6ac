"""Checks on the numbers that users pass."""

import math
import numbers
from typing import Any

from snapshot.core.deadline import Deadline


def whole(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def not_negative(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, float | numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return float(value)


def seconds(timeout: Any) -> float | None:
    """A timeout, where None waits forever."""
    return Deadline(timeout).timeout

"""Sizes, counts and constants, as the commands spell them."""

from collections.abc import Mapping
from typing import Any

from snapshot.storage import StoredSnapshot

PREVIEW = 60
_INT_BITS = 190


def title(stored: StoredSnapshot) -> str:
    return stored.location + ("" if stored.step is None else f", step {stored.step}")


def shortened(text: str, length: int = PREVIEW) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def is_small(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return len(value) <= 4 * PREVIEW
    return not isinstance(value, int) or value.bit_length() <= _INT_BITS


def literal(value: Any) -> str:
    """As Python spells it, or the start of that."""
    if isinstance(value, int) and not is_small(value):
        return f"<{value.bit_length():,} bits>"
    return shortened(repr(value[:PREVIEW] if isinstance(value, str | bytes) else value))


def pairs(mapping: Mapping[Any, Any]) -> str:
    return " ".join(f"{key}={_brief(value)}" for key, value in mapping.items())


def _brief(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else literal(value)


def one_line(error: BaseException) -> str:
    return ". ".join(line.strip().removesuffix(".") for line in str(error).split("\n"))

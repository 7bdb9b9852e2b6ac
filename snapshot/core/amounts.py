"""Sizes, counts and long lists, as the commands and the log spell them."""

from collections.abc import Collection
from itertools import islice

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


def size(nbytes: int) -> str:
    power = min(max(nbytes.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    if power == 0:
        return f"{nbytes} B"
    return f"{min(nbytes, 1 << 70) / 1024**power:.1f} {_UNITS[power]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Collection[object], most: int, separator: str = ", ") -> str:
    """Such as `a, b and 3 more`."""
    listed, more = separator.join(map(str, islice(names, most))), len(names) - most
    return f"{listed} and {more:,} more" if more > 0 else listed

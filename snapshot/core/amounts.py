"""Sizes and counts, as the commands and the log spell them."""

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")


def size(nbytes: int) -> str:
    power = min(max(nbytes.bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    if power == 0:
        return f"{nbytes} B"
    return f"{min(nbytes, 1 << 70) / 1024**power:.1f} {_UNITS[power]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

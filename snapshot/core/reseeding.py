"""`reseed=`, as it travels to a decode: a key in the header of each stream."""

import hashlib
from collections.abc import Mapping
from typing import Any

from snapshot.core.validate import whole

KEY = "reseed"


def check_seed(seed: object) -> int | None:
    if seed is not None and whole("reseed", seed, least=0) >= 2**64:
        raise ValueError(f"reseed must be below 2**64, not {seed}")
    return None if seed is None else whole("reseed", seed, least=0)


def with_reseed(header: Mapping[str, Any], seed: int, path: str = "") -> dict[str, Any]:
    """`path` leads to the stream's root, where the decode is not told that."""
    return {**header, KEY: [seed, path]}


def derive(seed: int, path: str) -> int:
    """128 bits, the same on any machine."""
    digest = hashlib.sha256(f"{seed}:{path}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:16], "little")

"""What the builders of one decode share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from snapshot.codec.after_restore import Hooks
from snapshot.codec.code.resolve import Bindings
from snapshot.codec.program_section import ProgramRequest
from snapshot.codec.readers import Blobs
from snapshot.codec.spares import Spares
from snapshot.stream_format.header import Header


@dataclass(frozen=True)
class DecodeContext:
    """The stream that is being decoded, and the options of its load."""

    blobs: Blobs
    header: Header
    bindings: Bindings
    externals: Sequence[object]
    into: object
    map_location: Any
    spares: Spares
    frozen_type: Any
    """`Frozen`, which can decode, and so cannot be imported by what a decode imports."""
    program: ProgramRequest
    keep: Callable[[Any, int], Any]
    """For a marked term, takes the value that was just made and gives the one to use."""
    hooks: Hooks = field(default_factory=Hooks)
    reseed: tuple[int, str] | None = None
    """The seed of `reseed=`, and the path of this stream's root."""

"""Takes a copy of a graph that stays in memory."""

from typing import Any

from snapshot.codec.decoding import Frozen
from snapshot.codec.encoding import Shared, encode
from snapshot.codec.readers import MemoryReader
from snapshot.errors import UnserializableError
from snapshot.ray_compat import if_imported


def freeze(
    obj: object,
    *,
    strict: bool = True,
    spill: bool = False,
    external_types: tuple[type, ...] = (),
    **options: Any,
) -> Frozen:
    """A private copy of `obj`, as blobs. The options are those of `encode`.

    Unless `strict`, problems are kept in the result, and reported by whoever saves or thaws it.
    With `spill`, a large copy lies in a temporary file, and takes no memory that is needed.
    """
    external_types += if_imported.handle_types()
    encoded = encode(obj, external_types=external_types, keep_classes=True, **options)
    if strict and encoded.problems:
        raise UnserializableError(encoded.problems)
    return Frozen(
        reader=MemoryReader([] if encoded.problems else encoded.blobs, spill),
        header=encoded.header,
        bindings=encoded.bindings,
        externals=[e.value if type(e) is Shared else e for e in encoded.externals],
        external_paths=encoded.external_paths(),
        problems=encoded.problems,
        losses=encoded.losses,
        notices=encoded.notices,
    )

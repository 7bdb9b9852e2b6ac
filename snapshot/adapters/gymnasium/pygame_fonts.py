"""pygame's fonts. Each is saved with the contents of its file, which another node may lack.

A `pygame.font.Font` tells neither its file nor its size. So a save finds them by experiment: it
tries the font files that the process has open until one draws the same pixels.
"""

import bisect
import ctypes
import functools
import io
import os
import string
from contextlib import suppress
from pathlib import Path
from typing import Any

import pygame
import pygame.freetype

from registry import Refusal, Registrar
from snapshot.adapters.support.attributes import moved

registrar = Registrar("snapshot.pygame")

_SUFFIXES = (".ttf", ".ttc", ".otf", ".otc", ".fon", ".pfb", ".woff", ".woff2")
_SIZES = range(1, 1024)
_STYLES = ("bold", "italic", "underline", "strikethrough")
_SETTINGS = (
    *("size", "style", "strength", "underline_adjustment", "rotation", "fgcolor", "bgcolor"),
    *("antialiased", "kerning", "origin", "pad", "ucs4", "use_bitmap_strikes", "vertical"),
)
_DEFAULT = Path(pygame.__file__).with_name(pygame.font.get_default_font())
_NO_FILE = (
    "the file of this font cannot be found: open it by its path, or list it in transient= and "
    "open it again in after_restore()"
)

_opened: set[bytes] = set()
"""The contents of the fonts that were loaded here, and so have no file."""


@functools.lru_cache(maxsize=32)
def _contents(path: Path, modified: int) -> bytes:
    """One object for all the sizes of a font, so that a stream has it once."""
    return path.read_bytes()


def _candidates() -> list[bytes]:
    paths = {_DEFAULT}
    with suppress(OSError):
        paths.update(Path(os.path.realpath(link)) for link in Path("/proc/self/fd").iterdir())
    files = sorted(path for path in paths if path.suffix.lower() in _SUFFIXES and path.is_file())
    return [*(_contents(path, path.stat().st_mtime_ns) for path in files), *_opened]


def _open(contents: bytes, size: int, styles: dict[str, bool]) -> Any:
    font = pygame.font.Font(io.BytesIO(contents), size)
    for name, value in styles.items():
        setattr(font, name, value)
    return font


def _sample(font: Any) -> tuple[Any, ...]:
    drawn = font.render(string.digits + string.ascii_letters, True, "white")
    return drawn.get_size(), pygame.image.tobytes(drawn, "RGBA"), font.get_linesize()


def _size_in(contents: bytes, font: Any, styles: dict[str, bool]) -> int | None:
    """The size at which this file gives `font`."""

    def height(size: int) -> int:
        return _open(contents, size, {}).get_height()

    for size in _SIZES[bisect.bisect_left(_SIZES, font.get_height(), key=height) :]:
        if height(size) != font.get_height():
            break
        if _sample(_open(contents, size, styles)) == _sample(font):
            return size
    return None


def _has_ended(font: Any) -> bool:
    """Whether `pygame.quit()` has freed it. pygame-ce raises at its use then; pygame crashes."""
    if not pygame.font.get_init():
        return True
    if getattr(pygame, "IS_CE", False):
        try:
            font.get_height()
        except pygame.error:
            return True
        return False
    # Its C struct ends with the number of times that the module had quit when it was made.
    offset = type(font).__weakrefoffset__ + ctypes.sizeof(ctypes.c_void_p)
    if offset + ctypes.sizeof(ctypes.c_uint) > type(font).__basicsize__:
        raise moved(type(font), ["ttf_init_generation"])
    new = pygame.font.Font(None, 10)
    then, now = (ctypes.c_uint.from_address(id(each) + offset).value for each in (font, new))
    return then != now


def _get_font(font: Any) -> tuple[bytes, int, dict[str, bool]] | None:
    if _has_ended(font):
        return None
    styles = {name: getattr(font, name) for name in _STYLES}
    for contents in _candidates():
        with suppress(pygame.error):
            if (size := _size_in(contents, font, styles)) is not None:
                return contents, size, styles
    raise Refusal(_NO_FILE)


def _rebuild_font(state: tuple[bytes, int, dict[str, bool]] | None) -> Any:
    pygame.font.init()
    if state is None:
        return pygame.font.Font(None, 10)
    _opened.add(state[0])
    return _open(*state)


class _FreeTypeFile(io.BytesIO):
    """A FreeType font reports its file's `name` as its path, which leads a save to the contents."""

    name: str


_free_type_files: dict[str, bytes] = {}


def _get_free_type(font: Any) -> dict[str, Any] | None:
    try:
        path, face = font.path, font.name
        font.get_rect("", size=1)
    except RuntimeError:  # `pygame.quit()` has ended it.
        return None
    if (contents := _free_type_files.get(path)) is None:
        if not os.path.isfile(path):
            raise Refusal(_NO_FILE)
        contents = _contents(Path(path), os.stat(path).st_mtime_ns)
    settings = {name: getattr(font, name) for name in _SETTINGS}
    return {"contents": contents, "face": face, "resolution": font.resolution, "settings": settings}


def _rebuild_free_type(state: dict[str, Any] | None) -> Any:
    pygame.freetype.init()
    if state is None:
        return pygame.freetype.Font(None)
    file = _FreeTypeFile(state["contents"])
    file.name = f"<{state['face']} {hash(state['contents']):x}>"
    _free_type_files[file.name] = state["contents"]
    font = pygame.freetype.Font(file, resolution=state["resolution"])
    for name, value in state["settings"].items():
        if getattr(font, name) != value:
            setattr(font, name, value)
    return font


registrar.adapter(pygame.font.Font, get_state=_get_font, rebuild=_rebuild_font)
registrar.adapter(
    pygame.freetype.Font, name="freetype.Font", get_state=_get_free_type, rebuild=_rebuild_free_type
)

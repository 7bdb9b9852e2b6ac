"""What an environment holds of pygame's once it has rendered. Fonts have a file of their own."""

from typing import Any

import numpy as np
import pygame

from registry import Refusal, Registrar

registrar = Registrar("snapshot.pygame")


def _rows(surface: Any) -> Any:
    """A view of its pixels as they lie in memory, without the padding of each row."""
    rows = np.frombuffer(surface.get_buffer(), np.uint8).reshape(surface.get_height(), -1)
    return rows[:, : surface.get_width() * surface.get_bytesize()]


def _get_surface(surface: Any) -> dict[str, Any]:
    try:
        size, flags = surface.get_size(), surface.get_flags()
    except pygame.error:  # A window that has been closed since. Nothing can draw on it.
        return _get_surface(pygame.Surface((0, 0)))
    if pygame.display.get_init() and surface is pygame.display.get_surface():
        raise Refusal('an open window cannot be saved: use render_mode="rgb_array"')
    parent = surface.get_parent()
    has_palette = surface.get_bitsize() <= 8
    return {
        "size": size,
        "parent": parent,
        "offset": surface.get_offset(),
        "pixels": _rows(surface).tobytes() if parent is None and all(size) else None,
        "depth": surface.get_bitsize(),
        "masks": surface.get_masks(),
        "palette": [tuple(color) for color in surface.get_palette()] if has_palette else None,
        "alpha": surface.get_alpha() if flags & pygame.SRCALPHA else None,
        "colorkey": surface.get_colorkey(),
        "rle": flags & pygame.RLEACCELOK and pygame.RLEACCEL,
        "clip": tuple(surface.get_clip()),
        # An environment starts pygame when it makes its screen, and so never again after a load.
        "started": pygame.get_init(),
        "fonts_started": pygame.font.get_init(),
    }


def _rebuild_surface(state: dict[str, Any]) -> pygame.Surface:
    if state["started"] and not pygame.get_init():
        pygame.init()
    if state["fonts_started"]:
        pygame.font.init()
    if state["parent"] is not None:
        surface = state["parent"].subsurface(state["offset"], state["size"])
    elif state["palette"] is not None:
        surface = pygame.Surface(state["size"], 0, state["depth"])
    else:
        flags = pygame.SRCALPHA if state["masks"][3] else 0
        surface = pygame.Surface(state["size"], flags, state["depth"], state["masks"])
    if state["pixels"] is not None:
        _rows(surface)[:] = np.frombuffer(state["pixels"], np.uint8).reshape(state["size"][1], -1)
    if state["palette"] is not None:
        surface.set_palette(state["palette"])
    surface.set_alpha(state["alpha"], state["rle"])
    surface.set_colorkey(state["colorkey"], state["rle"])
    surface.set_clip(state["clip"])
    return surface


def _migrate_surface(state: tuple[Any, ...], version: int) -> dict[str, Any]:
    """Version 1 had only the pixels, as RGB or RGBA."""
    pixels, size, layout = state
    surface = pygame.Surface(size, pygame.SRCALPHA if layout == "RGBA" else 0)
    # Adding to a blank surface copies the pixels; a plain blit would blend them.
    surface.blit(pygame.image.frombytes(pixels, size, layout), (0, 0), None, pygame.BLEND_RGBA_ADD)
    return {**_get_surface(surface), "fonts_started": True}


registrar.adapter(
    pygame.Surface,
    get_state=_get_surface,
    rebuild=_rebuild_surface,
    version=2,
    migrate=_migrate_surface,
)
registrar.adapter(
    type(pygame.time.Clock()), get_state=lambda clock: None, rebuild=lambda _: pygame.time.Clock()
)

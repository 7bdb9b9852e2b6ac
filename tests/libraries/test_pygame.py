"""Surfaces and fonts, in a process that has not started pygame."""

import io
import shutil
from pathlib import Path

import gymnasium as gym
import pygame
import pygame.freetype
import pytest

import snapshot
from snapshot.testing import assert_resumes

pytestmark = pytest.mark.filterwarnings("error::snapshot.SnapshotWarning")

GAME_FONT = Path(gym.__file__).parent / "envs" / "toy_text" / "font" / "Minecraft.ttf"


class Scoreboard(gym.Env, gym.utils.EzPickle):
    """Makes its fonts when it is first drawn, so its constructor could not bring them back."""

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.fonts = None

    def open(self, path):
        pygame.font.init()
        pygame.freetype.init()
        self.fonts = [pygame.font.Font(None, 31), pygame.font.Font(path, 17)]
        self.fonts[1].italic = self.fonts[1].underline = True
        self.free = pygame.freetype.Font(path, 14)
        self.free.fgcolor, self.free.strong = (200, 0, 0), True

    def render(self):
        drawn = [font.render("Score: 12", True, "white") for font in self.fonts]
        return [pixels(each) for each in (*drawn, self.free.render("Score: 12")[0])]


def pixels(surface):
    return pygame.image.tobytes(surface, "RGBA")


def sprites():
    made = {
        "translucent": pygame.Surface((5, 3)),
        "keyed": pygame.Surface((5, 3), 0, 24),
        "both alphas": pygame.Surface((5, 3), pygame.SRCALPHA),
        "not blended": pygame.Surface((5, 3), pygame.SRCALPHA),
        "palette": pygame.Surface((5, 3), 0, 8),
        "16 bits": pygame.Surface((5, 3), 0, 16),
        "from bytes": pygame.image.frombuffer(bytearray(range(45)), (5, 3), "RGB"),
        "clipped": pygame.Surface((5, 3)),
        "empty": pygame.Surface((0, 3)),
    }
    made["palette"].set_palette_at(1, (200, 100, 50))
    for sprite in made.values():
        sprite.fill((200, 100, 50, 70), (0, 0, 3, 2))
    made["translucent"].set_alpha(90)
    made["keyed"].set_colorkey((0, 0, 0), pygame.RLEACCEL)
    made["both alphas"].set_alpha(128)
    made["not blended"].set_alpha(None)
    made["clipped"].set_clip((1, 1, 2, 2))
    return made | {"part": made["translucent"].subsurface((1, 1, 3, 2))}


def blitted(sprite):
    screen = pygame.Surface((5, 3))
    screen.fill((10, 200, 30))
    screen.blit(sprite, (0, 0))
    return pixels(screen), sprite.get_bitsize(), sprite.get_alpha(), sprite.get_colorkey()


def make_game(name):
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=1)
    env.render()
    return env


def step(graph):
    graph["sprites"]["part"].scroll(1, 0)
    graph["sprites"]["clipped"].fill((1, 2, 3))
    # Saved again, the fonts have no file to be found by.
    graph["board"] = snapshot.clone(graph["board"])


def observe(graph):
    frames = [env.render() for env in (*graph["games"], graph["board"])]
    return frames, {name: blitted(sprite) for name, sprite in graph["sprites"].items()}


def test_what_is_drawn_after_a_load_is_the_same(no_cluster, tmp_path):
    def make():
        board = Scoreboard()
        board.open(shutil.copy(GAME_FONT, tmp_path))
        games = [make_game(name) for name in ("Blackjack-v1", "Taxi-v3", "FrozenLake-v1")]
        return {"games": games, "sprites": sprites(), "board": board}

    assert_resumes(make, step, observe, before=0, after=2)


def test_a_surface_alone_starts_pygame_again():
    env = make_game("Blackjack-v1")
    frame, frozen = env.render(), snapshot.codec.freeze(env)
    pygame.quit()
    assert (frozen.thaw().render() == frame).all()


def test_fonts_that_pygame_has_ended_are_no_problem():
    board = Scoreboard()
    board.open(GAME_FONT)
    pygame.quit()
    assert len(snapshot.clone(board).fonts) == 2
    pygame.init()
    assert snapshot.check(board) == []


def test_a_font_without_a_file_is_refused():
    pygame.freetype.init()
    (problem,) = snapshot.check([pygame.freetype.Font(io.BytesIO(GAME_FONT.read_bytes()))])
    assert (problem.path, "open it by its path" in problem.reason) == ("[0]", True)

"""Writes a store with what format 2 added: `python -m tests.compat.format_2 FOLDER`.

The fixture names this module's class and globals: keep them.
"""

import itertools
import sys

import snapshot

ids = itertools.count(10)


class Niche:
    births = 0


def run(folder, stop):
    born = []
    for _ in snapshot.Store(folder).range(stop, every=10, exclude=["folder", "stop"]):
        born.append(next(ids))
        Niche.births += 1
    return born, Niche.births


if __name__ == "__main__":
    from tests.compat import format_2  # Under this name, and not the main script's.

    print(format_2.run(sys.argv[1], 3))

"""Gives each random generator of a decoded graph a new stream, from a seed and its path."""

import importlib
import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from registry import products
from snapshot.codec.encoding import encode
from snapshot.core import paths
from snapshot.core.holdings import Holdings
from snapshot.core.reseeding import derive
from snapshot.ray_compat import if_imported

_MOST_SEARCHED = 50_000


def reseed_graphs(roots: Mapping[str, object], seed: int, in_place: object = None) -> None:
    """`roots` are keyed by their paths. A generator that several paths reach takes the first."""
    done = set(map(id, _global_generators()))
    kept = []  # So that no id in `done` is used again.
    for prefix, root in roots.items():
        for path, generator in _generators(root, root is in_place):
            parts = _parts(generator)
            kept.append(parts)
            for part in reversed(parts):
                if id(part) not in done:
                    done.add(id(part))
                    _reseed(part, derive(seed, paths.join(prefix, path)))


def reseed_globals(seed: int, path: str) -> None:
    """Those of the process that holds the value at `path`."""
    random.seed(derive(seed, f"{path}<random>"))
    numpy_random = importlib.import_module("numpy.random")
    for part in reversed(_parts(numpy_random.mtrand._rand)):
        _reseed(part, derive(seed, f"{path}<numpy>"))
    if torch := sys.modules.get("torch"):
        torch.manual_seed(derive(seed, f"{path}<torch>") % 2**63)


def _generators(root: object, in_place: bool) -> Iterator[tuple[str, Any]]:
    """Holders before their parts, so that a bit generator takes the path of its `Generator`."""
    options: dict[str, Any] = {"share": True, "keep_classes": True, "keep_memo": True}
    graph = encode(root, external_types=if_imported.handle_types(), in_place=in_place, **options)
    types = _generator_types()
    written = [
        (number, obj)
        for number, obj in sorted(graph.memo.values(), key=lambda entry: entry[0])
        if isinstance(obj, types) or products.origin_of(obj)
    ]
    located = graph.finder.of_memoized([number for number, _ in written]) if written else []
    found = [(path, obj) for path, (_, obj) in zip(located, written, strict=True)]
    found += [("", root)] if in_place and products.origin_of(root) else []
    yield from sorted(
        (each for each in found if isinstance(each[1], types)), key=lambda e: -len(_parts(e[1]))
    )
    # A recipe's `get_state` often gives a generator's position, and not the generator.
    for path, product in found:
        if not isinstance(product, types):
            inside = Holdings(product, _MOST_SEARCHED, types).found()
            yield from ((f"{path}<{number}>", each) for number, each in enumerate(inside))


def _generator_types() -> tuple[type, ...]:
    numpy = importlib.import_module("numpy.random")
    types = random.Random, numpy.Generator, numpy.RandomState, numpy.BitGenerator
    torch = sys.modules.get("torch")
    return (*types, numpy.SeedSequence, *([torch.Generator] if torch else []))


def _global_generators() -> list[object]:
    """A graph holds these by name, so they are the loading process's own."""
    torch = sys.modules.get("torch")
    own = [random._inst, *_parts(importlib.import_module("numpy.random").mtrand._rand)]
    return [*own, torch.default_generator] if torch else own


def _parts(generator: Any) -> list[Any]:
    """The generator, its bit generator and its seed sequence, as far as it has them."""
    numpy = sys.modules["numpy.random"]
    if isinstance(generator, numpy.Generator | numpy.RandomState):
        return [generator, *_parts(generator._bit_generator)]
    seeds = generator.seed_seq if isinstance(generator, numpy.BitGenerator) else None
    return [generator, seeds] if isinstance(seeds, numpy.SeedSequence) else [generator]


def _reseed(part: Any, seed: int) -> None:
    numpy = sys.modules["numpy.random"]
    if isinstance(part, random.Random):
        part.seed(seed)
    elif isinstance(part, numpy.SeedSequence):
        part.__init__(seed)
    elif isinstance(part, numpy.BitGenerator):
        part.state = type(part)(seed).state
    elif isinstance(part, numpy.RandomState):
        part.set_state({**part.get_state(legacy=False), "has_gauss": 0, "gauss": 0.0})
    elif not isinstance(part, numpy.Generator):
        part.manual_seed(seed % 2**63)

"""Random generators among a recipe's arguments: where each stands, as plain data."""

import random
import sys
from typing import Any

from registry.type_names import module_of


def is_rng(obj: Any) -> bool:
    cls = type(obj)
    if module_of(cls).startswith("numpy.random"):
        numpy = sys.modules["numpy.random"]
        kinds = (numpy.Generator, numpy.RandomState, numpy.BitGenerator, numpy.SeedSequence)
        return isinstance(obj, kinds)
    if cls is getattr(sys.modules.get("torch"), "Generator", None):
        # One of a GPU may be loaded onto the CPU, where its state means nothing.
        return obj.device.type == "cpu"
    return cls is random.Random


def position_of(generator: Any) -> Any:
    if type(generator) is random.Random:
        return generator.getstate()
    if not type(generator).__module__.startswith("numpy.random"):
        return generator.get_state().numpy().tobytes()
    numpy = sys.modules["numpy.random"]
    if isinstance(generator, numpy.RandomState):
        return as_plain(generator.get_state(legacy=False))
    bits, seeds = _parts(generator)
    return bits and as_plain(bits.state), seeds and seeds.n_children_spawned


def move_to(generator: Any, position: Any) -> None:
    if type(generator) is random.Random:
        generator.setstate(position)
    elif type(position) is bytes:
        torch = sys.modules["torch"]
        generator.set_state(torch.frombuffer(bytearray(position), dtype=torch.uint8))
    elif type(position) is dict:
        generator.set_state(position)
    else:
        bits, seeds = _parts(generator)
        state, spawned = position
        if bits is not None:
            bits.state = state
        if seeds is not None and spawned is not None:
            # The count cannot be assigned.
            seeds.__init__(**{**seeds.state, "n_children_spawned": spawned})


def as_plain(state: Any) -> Any:
    """With lists for arrays, which would otherwise show among the user's own."""
    if isinstance(state, dict):
        return {name: as_plain(value) for name, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def _parts(generator: Any) -> tuple[Any, Any]:
    """The bit generator that it draws from and the seed sequence that it spawns from, or None."""
    sequence = sys.modules["numpy.random"].SeedSequence
    if isinstance(generator, sequence):
        return None, generator
    bits = getattr(generator, "bit_generator", generator)
    return bits, bits.seed_seq if isinstance(bits.seed_seq, sequence) else None

"""The fields of cpprb's compiled classes, which Python cannot otherwise see.

cpprb has no call that gives a buffer's priorities, pending n-step rows or even its settings.
These structures mirror the classes' memory. Reading through a wrong mirror could crash the
process, so `check` first proves each one on a buffer whose every field is known.
"""

import ctypes
import gc
from ctypes import Structure, c_bool, c_float, c_size_t, c_void_p
from functools import cache
from typing import Any

import cpprb
import numpy as np
from cpprb.PyReplayBuffer import NstepBuffer, RingBufferIndex

from snapshot.adapters.support.attributes import moved


class Object(c_void_p):
    """A field that holds a Python object."""

    def get(self) -> Any:
        return ctypes.cast(self, ctypes.py_object).value


_HEAD: list[tuple[str, Any]] = [
    ("head", ctypes.c_char * object.__basicsize__),
    ("methods", c_void_p),
]


class Index(Structure):
    _fields_ = (*_HEAD, ("index", Object), ("buffer_size", Object), ("is_full", Object))


class Nstep(Structure):
    _fields_ = (
        *_HEAD,
        ("buffer", Object),
        ("buffer_size", c_size_t),
        ("default_dtype", Object),
        ("stored_size", c_size_t),
        ("Nstep_size", c_size_t),
        ("Nstep_gamma", c_float),
        ("Nstep_rew", Object),
        ("Nstep_next", Object),
        ("env_dict", Object),
        ("stack_compress", Object),
        ("size_check", Object),
    )


class PlainBuffer(Structure):
    _fields_ = (
        *_HEAD,
        ("buffer", Object),
        ("buffer_size", c_size_t),
        ("env_dict", Object),
        ("index", Object),
        ("episode_len", c_size_t),
        ("next_of", Object),
        ("has_next_of", c_bool),
        ("next_", Object),
        ("compress_any", c_bool),
        ("stack_compress", Object),
        ("cache", Object),
        ("default_dtype", Object),
        ("size_check", Object),
        ("nstep", Object),
        ("use_nstep", c_bool),
        ("cache_size", c_size_t),
    )


class Reverse(PlainBuffer):
    _fields_ = (("stride", c_size_t), ("last_sampled_index", c_size_t))


class Prioritized(PlainBuffer):
    _fields_ = (
        ("weights", Object),
        ("indexes", Object),
        ("alpha", c_float),
        ("per", c_void_p),
        ("priorities_nstep", Object),
        ("check_for_update", c_bool),
        # A Cython memory view: its owner, its data, and three arrays of eight dimensions.
        ("unchange_owner", c_void_p),
        ("unchange_since_sample", ctypes.POINTER(c_bool)),
        ("unchange_dimensions", c_size_t * 24),
        ("scratch_vectors", c_void_p * 6),
    )


class Sampler(Structure):
    """The start of the C++ sampler. The rest is laid out by the C++ standard library."""

    _fields_ = (
        ("methods", c_void_p),
        ("alpha", c_float),
        ("max_priority", ctypes.POINTER(c_float)),
        ("max_priority_owner", c_void_p * 2),
        ("default_max_priority", c_float),
        ("leaves", c_size_t),
        ("sum_tree", ctypes.POINTER(c_float)),
    )


MIRRORS: dict[type, type[Structure]] = {
    cpprb.PrioritizedReplayBuffer: Prioritized,
    cpprb.ReverseReplayBuffer: Reverse,
    cpprb.ReplayBuffer: PlainBuffer,
    NstepBuffer: Nstep,
    RingBufferIndex: Index,
}
_EPS = np.float32(0.0123456)
_MAX_SAMPLER_BYTES = 8192


def compiled_class(obj: object) -> type:
    """The class of cpprb's own that `obj` is an instance of."""
    return next(cls for cls in MIRRORS if isinstance(obj, cls))


def fields(obj: object) -> Any:
    """A live view of the fields of `obj`, valid for as long as `obj` is."""
    return MIRRORS[compiled_class(obj)].from_address(id(obj))


def sampler(buffer: object) -> Any:
    """A live view of the sampler of a prioritized buffer."""
    return Sampler.from_address(fields(buffer).per)


def eps(buffer: object) -> c_float:
    """A live view of what the sampler adds to each priority."""
    return c_float.from_address(fields(buffer).per + _eps_offset())


def swap(one: object, other: object) -> None:
    """Exchange all that two buffers of one compiled class hold. No reference count changes."""
    start = PlainBuffer.buffer.offset
    size = ctypes.sizeof(fields(one)) - start
    held = ctypes.string_at(id(one) + start, size)
    ctypes.memmove(id(one) + start, id(other) + start, size)
    ctypes.memmove(id(other) + start, held, size)


@cache
def check() -> None:
    """Refuse, by the names of the fields, unless the installed cpprb matches the mirrors."""
    for cls, mirror in MIRRORS.items():
        if cls.__basicsize__ != ctypes.sizeof(mirror):
            raise moved(cls, [f"layout of {', '.join(name for name, *_ in mirror._fields_)}"])
    probe = _probe()
    _expect(probe, buffer_size=11, episode_len=3, alpha=0.5, use_nstep=True, check_for_update=True)
    _expect(fields(probe).nstep.get(), stored_size=2, Nstep_size=3, Nstep_gamma=0.25)
    _expect(fields(probe).index.get())
    _expect(cpprb.ReverseReplayBuffer(11, {"done": {}}, stride=7), stride=7)
    head = sampler(probe)
    if (head.alpha, head.default_max_priority, head.leaves) != (0.5, 1.0, 16):
        raise moved(cpprb.PrioritizedReplayBuffer, ["per.alpha", "per.sum"])
    _eps_offset()


def _probe() -> Any:
    probe = cpprb.PrioritizedReplayBuffer(
        11,
        {"done": {}},
        alpha=0.5,
        eps=float(_EPS),
        Nstep={"size": 3, "gamma": 0.25},
        check_for_update=True,
    )
    probe.add(done=np.zeros(5))
    return probe


def _expect(obj: object, **values: object) -> None:
    view = fields(obj)
    wrong = [name for name, value in values.items() if getattr(view, name) != value]
    # The garbage collector knows which objects `obj` holds, so no pointer is followed on trust.
    held = set(map(id, gc.get_referents(obj)))
    for mirror in type(view).__mro__:
        for name, kind in vars(mirror).get("_fields_", ()):
            if kind is Object and getattr(view, name).value not in held:
                wrong.append(name)
    if wrong:
        raise moved(type(obj), wrong)


@cache
def _eps_offset() -> int:
    """`eps` is the sampler's last field, so a search for it ends inside the sampler."""
    # Two probes, because a random word of one's generator could equal the value.
    probes = _probe(), _probe()
    for offset in range(ctypes.sizeof(Sampler), _MAX_SAMPLER_BYTES, ctypes.sizeof(c_float)):
        if all(c_float.from_address(fields(one).per + offset).value == _EPS for one in probes):
            return offset
    raise moved(cpprb.PrioritizedReplayBuffer, ["per.eps"])

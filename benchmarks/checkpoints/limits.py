"""What the machine allows: bare bytes, with no format and no checksum."""

import ctypes
import mmap
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

import numpy as np

from benchmarks import disk

THREADS = len(os.sched_getaffinity(0))
_WINDOW_BYTES = 8 << 20
_READ_BYTES = 256 << 10
_SYNC_FILE_RANGE_WRITE = 2

_sync_file_range = ctypes.CDLL(None).sync_file_range
_sync_file_range.argtypes = ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint


def write(arrays: Iterable[np.ndarray], path: Path, threads: int) -> None:
    """Sets the disk going after each window, so that the final sync has little left to do."""
    with path.open("wb") as file:

        def put(window: np.ndarray, offset: int) -> None:
            if os.pwrite(file.fileno(), window.data, offset) != len(window):
                raise OSError(f"a write to {path} fell short")
            _sync_file_range(file.fileno(), offset, len(window), _SYNC_FILE_RANGE_WRITE)

        _each_window(put, arrays, threads)
    disk.sync(path)


def direct_writer(arrays: Iterable[np.ndarray]) -> Callable[[Path], None]:
    """Writes past the page cache, from a copy that is aligned beforehand: all the disk can take."""
    flat = [array.reshape(-1).view(np.uint8) for array in arrays]
    size = sum(map(len, flat))
    memory = _fresh_memory(size + -size % mmap.PAGESIZE)
    copy(flat, memory)

    def write_direct(path: Path) -> None:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        with open(descriptor, "wb", buffering=0) as file:
            left = memory.data
            while left:
                left = left[file.write(left[:_WINDOW_BYTES]) :]
        disk.sync(path)

    return write_direct


def read(path: Path) -> np.ndarray:
    """Each core reads one stretch into fresh memory."""
    memory = _fresh_memory(path.stat().st_size)
    stretches = np.array_split(memory, THREADS)

    def fill(stretch: np.ndarray, offset: int) -> None:
        with path.open("rb", buffering=0) as file:
            file.seek(offset)
            for at in range(0, len(stretch), _READ_BYTES):
                file.readinto(stretch[at : at + _READ_BYTES].data)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(fill, stretches, accumulate(map(len, stretches), initial=0)))
    return memory


def copy(arrays: Iterable[np.ndarray], memory: np.ndarray) -> None:
    """On every core, into memory that is reused."""
    _each_window(lambda window, at: np.copyto(memory[at:][: len(window)], window), arrays, THREADS)


def _fresh_memory(size: int) -> np.ndarray:
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.uint8)


def _each_window(
    work: Callable[[np.ndarray, int], object], arrays: Iterable[np.ndarray], threads: int
) -> None:
    flat = [array.reshape(-1).view(np.uint8) for array in arrays]
    windows = [a[at : at + _WINDOW_BYTES] for a in flat for at in range(0, len(a), _WINDOW_BYTES)]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, windows, accumulate(map(len, windows), initial=0)))

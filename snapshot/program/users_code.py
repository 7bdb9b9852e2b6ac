"""Tells the user's own code from that of libraries."""

import functools
import os
import sys
import sysconfig
from collections.abc import Mapping
from typing import Any

from snapshot.codec.code import names
from snapshot.ray_compat import worker_process

_FRAMEWORKS = """
    IPython PIL _pytest aiohttp cloudpickle cv2 flax google grpc jax jaxlib matplotlib networkx
    numpy optax pandas pip pkg_resources polars pyarrow pydantic pytest ray registry rich scipy
    setuptools snapshot sympy tensorboard tensorflow torch tqdm transformers triton
"""

UNWATCHED = frozenset({*_FRAMEWORKS.split(), *sys.stdlib_module_names})
"""Packages whose classes keep caches, and are too many to look through at each start."""

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


def is_watched(module: str) -> bool:
    return module.partition(".")[0] not in UNWATCHED


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of the main script, or of a module that was not installed."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if name == names.MAIN:
        return not (worker_process.is_worker() and namespace is vars(sys.modules[name]))
    return type(name) is str and type(file) is str and is_watched(name) and is_users_file(file)


@functools.cache
def is_users_file(file: str) -> bool:
    installed = not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))
    return file.endswith(".py") and not installed and not file.startswith(_STANDARD_LIBRARY)

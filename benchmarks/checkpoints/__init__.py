"""Saves and loads beside other checkpoint libraries, and beside what the machine allows."""

import os

# Both are read on import. Huge pages speed up every tensor that torch loads or stages.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")

ROWS = {
    "arrays": "saves",
    "tensors": "saves",
    "tmpfs": "saves",
    "policies": "saves",
    "jax_arrays": "jax_saves",
    "warm": "loads",
    "cold": "loads",
    "mostly_empty": "loads",
    "members": "populations",
    "changed": "saves",
    "scattered": "saves",
    "pause": "background",
    "training": "background",
    "atari": "saves",
    "growth": "populations",
}
"""Each comparison, and its module: the peers take seconds to import, and not all need them."""

"""JAX's arrays, which format 1 holds as JAX pickles them."""

import jax.numpy as jnp

from tests.compat.format_1.output import save


def write():
    arrays = {
        "small": jnp.arange(6.0).reshape(2, 3),
        "large": jnp.full((128, 256), 7),
        "half": jnp.asarray([1.5, -2], jnp.bfloat16),
        "weak": jnp.asarray(2.0),
    }
    save("jax", arrays)

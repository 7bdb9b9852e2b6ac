"""JAX on four CPU devices, with flax and optax. See `two_processes`."""

import hashlib
import io
import json
import subprocess
import sys
import tracemalloc
from contextlib import redirect_stdout
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy
from flax import nnx
from flax.training.train_state import TrainState
from jax.experimental.layout import Format, Layout
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

import snapshot
from snapshot.cli import main
from snapshot.testing import observations
from tests.processes import environment

DTYPES = ("bool", "int4", "uint8", "int32", "bfloat16", "float8_e4m3fn", "float16", "complex64")
GRID = np.arange(4096, dtype="f4").reshape(64, 64)


def mesh(kind=AxisType.Auto):
    return Mesh(np.array(jax.devices()[::-1]).reshape(2, 2), ("x", "y"), axis_types=(kind, kind))


def sharded(*spec, kind=AxisType.Auto, values=GRID):
    return jax.device_put(values, NamedSharding(mesh(kind), PartitionSpec(*spec)))


def values():
    with jax.default_device(jax.devices()[2]):
        uncommitted = jnp.ones(3)
    first = jax.sharding.SingleDeviceSharding(jax.devices()[0])
    keys = jax.random.split(jax.random.key(1), 4)
    return {
        **{name: jnp.asarray((GRID % 7).astype(name)) for name in DTYPES},
        "weak": jnp.asarray(2.0),
        "weak-sharded": sharded("x", values=jnp.full(4, 2.0)),
        "empty": jnp.zeros((0, 3)),
        "committed": jax.device_put(GRID, jax.devices()[1]),
        "committed-first": jax.device_put(GRID, jax.devices()[0]),
        "uncommitted": uncommitted,
        "pinned": jax.device_put(GRID, first.with_memory_kind("pinned_host")),
        "column-major": jax.device_put(jnp.asarray(GRID), Format(Layout((1, 0)), first)),
        "rows": sharded("x"),
        "blocks": sharded("y", "x"),
        "replicated": sharded(),
        "explicit": sharded(None, ("x", "y"), kind=AxisType.Explicit),
        "empty-sharded": sharded(None, "x", values=np.zeros((0, 4), "f4")),
        "pmapped": jax.pmap(jnp.sin)(GRID[:4]),
        "key": jax.random.key(0),
        "rbg": jax.random.key(0, impl="rbg"),
        "raw-key": jax.random.PRNGKey(0),
        "sharded-keys": sharded("x", values=keys),
    }


def describe(array):
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    data = jax.random.key_data(array) if is_key else array
    return [
        repr(jax.typeof(array)),
        repr(array.sharding),
        array.committed,
        repr(data.format.layout),
        [(shard.device.id, repr(shard.index)) for shard in data.addressable_shards],
        hashlib.sha256(np.asarray(data).tobytes()).hexdigest(),
    ]


def describe_all(tree):
    return [describe(leaf) for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array)]


def use(arrays):
    promoted = jax.jit(jnp.multiply)(arrays["weak"], arrays["bfloat16"])
    noise = [jax.random.normal(arrays[name]) for name in ("key", "rbg", "raw-key")]
    return describe_all([arrays, promoted, noise, arrays["rows"] @ arrays["blocks"]])


@jax.jit
def named(x):
    return x + 1


def other_objects():
    rows = sharded("x").sharding
    return {
        "equal": [mesh(), rows, rows.spec, jax.devices()[3], mesh().abstract_mesh, jnp.float32],
        "also": [jax.tree.structure({"a": (1, 2)}), jax.random.key(0).dtype],
        "named": [named, jnp.tanh, jax.nn.relu, jax.nn.silu],
        "jitted": jax.jit(lambda x, n: x * n, static_argnums=1, out_shardings=rows),
        "donating": jax.jit(lambda x: x + 1, donate_argnums=0),
        "gradient": jax.jit(jax.grad(lambda x: jnp.sin(x).sum())),
        "ref": jax.new_ref(jnp.ones(2)),
    }


def use_objects(objects):
    fresh, x = other_objects(), jnp.ones(3)
    assert all(objects[name] == fresh[name] for name in ("equal", "also", "named"))
    objects["donating"](x)
    assert x.is_deleted() and objects["gradient"].lower(GRID)
    objects["ref"][...] += 1
    return describe_all([objects["jitted"](GRID, 3), objects["ref"][...]])


class Network(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.Dropout(0.2, deterministic=False)(nn.relu(nn.Dense(8)(x))))


@partial(jax.jit, donate_argnums=0)
def linen_step(state, key):
    def loss(params):
        return jnp.square(state.apply_fn(params, GRID[:4, :4], rngs={"dropout": key})).mean()

    return state.apply_gradients(grads=jax.grad(loss)(state.params))


def linen_state():
    model, schedule = Network(), optax.cosine_decay_schedule(0.1, 10)
    tx = optax.chain(optax.clip_by_global_norm(1), optax.inject_hyperparams(optax.adamw)(schedule))
    params = jax.jit(model.init)(jax.random.key(0), GRID[:4, :4])
    return TrainState.create(apply_fn=model.apply, params=params, tx=tx)


def train_linen(run):
    run["key"], key = jax.random.split(run["key"])
    run["state"] = linen_step(run["state"], key)
    return describe_all(run)


def linen():
    run = {"state": linen_state(), "key": jax.random.key(1)}
    train_linen(run)
    return run


class Agent(nnx.Module):
    def __init__(self, rngs):
        self.linear, self.norm = nnx.Linear(4, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
        self.dropout, self.activation = nnx.Dropout(0.2, rngs=rngs), nnx.relu

    def __call__(self, x):
        return self.dropout(self.activation(self.norm(self.linear(x))))


@nnx.jit
def nnx_step(model, optimizer):
    optimizer.update(model, nnx.grad(lambda model: model(GRID[:4, :4]).sum())(model))


def train_nnx(run):
    run["step"](run["model"], run["optimizer"])
    return describe_all([nnx.state(run["model"]), nnx.state(run["optimizer"])])


def with_nnx(seed=0):
    model = Agent(nnx.Rngs(seed))
    optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
    run = {"model": model, "optimizer": optimizer, "step": nnx_step}
    train_nnx(run)
    return run


CASES = {
    "values": (values, use),
    "objects": (other_objects, use_objects),
    "linen": (linen, train_linen),
    "nnx": (with_nnx, train_nnx),
}


def command(*args, status=0):
    with redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit) as ended:
        main([*args, "--json"])
    assert ended.value.code == status, output.getvalue()
    return json.loads(output.getvalue())


def readers_see_every_array():
    original, found = values(), snapshot.arrays("values.snapshot")
    assert list(found) == [f"[{name!r}]" for name in original]
    for name, array in original.items():
        data = jax.random.key_data(array) if "key<" in str(array.dtype) else array
        assert found[f"[{name!r}]"].astype(data.dtype).tobytes() == np.asarray(data).tobytes()
    assert "['state'].params['params']['Dense_0']['kernel']" in snapshot.arrays("linen.snapshot")
    assert describe(snapshot.load("values.snapshot", select="['blocks']")) == describe(
        original["blocks"]
    )

    snapshot.save({"w": sharded("y", "x"), "b": jnp.ones(2), "s": jnp.asarray(1.0)}, "old")
    changed = sharded("y", "x").at[40, 3].add(2)
    snapshot.save({"w": changed, "b": sharded("x", values=jnp.ones(2)), "s": jnp.ones(())}, "new")
    shown = command("inspect", "old")["tree"]["members"][0]
    assert (shown["type"], shown["shape"], shown["bytes"]) == ("jax.Array", [64, 64], GRID.nbytes)
    assert shown["device"].startswith("4 cpu devices as P")
    changes = {each["path"]: each for each in command("diff", "old", "new", status=1)["changes"]}
    assert changes.keys() == {"['w']", "['b']", "['s'].weak_type"}
    assert (changes["['w']"]["differing"], changes["['w']"]["max_abs"]) == (1, 2)
    command("export", "old", "old.safetensors")
    assert np.array_equal(safetensors.numpy.load_file("old.safetensors")["['w']"], GRID)


def copies_are_exact():
    source, target = values(), {**values(), "rows": sharded("y"), "weak": jnp.ones(())}
    assert describe_all(snapshot.clone(source)) == describe_all(source)
    snapshot.copy_state(source, target)
    assert describe_all(target) == describe_all(source)

    spec = PartitionSpec("y")
    snapshot.save({"spec": PartitionSpec("x"), "w": sharded("x")}, "spec")
    loaded = snapshot.load("spec", into={"spec": spec, "w": (old := sharded("y", values=-GRID))})
    assert (tuple(spec), tuple(loaded["spec"]), old[0, 1]) == (("y",), ("x",), -1)

    snapshot.save(old, "bare")
    with pytest.raises(TypeError, match="an object that holds it"):
        snapshot.load("bare", into=old)

    wanted = train_nnx(with_nnx())
    model = (run := with_nnx(seed=1))["model"]
    assert snapshot.load("nnx.snapshot", into=run)["model"] is model
    assert train_nnx(run) == wanted
    snapshot.copy_state(with_nnx(), run)
    assert train_nnx(run) == wanted
    assert observations.first_difference(*map(observations.record, (source, target))) is None


def a_save_copies_nothing_and_leaves_donation_working():
    large = np.random.default_rng(0).random((2048, 1024), "f4")
    state = [jnp.asarray(large) + 1, sharded("x", "y", values=large), sharded(values=large)]
    jax.block_until_ready(state)
    tracemalloc.start()
    info = snapshot.save(state, "large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 4 and info.total_bytes < 3.1 * large.nbytes

    step = jax.jit(lambda x: x * 0, donate_argnums=0)
    wanted, address = describe_all(state), state[0].unsafe_buffer_pointer()
    future = snapshot.Store("background").save_async(state)
    stepped = jax.block_until_ready([step(each) for each in state])
    future.result()
    assert stepped[0].unsafe_buffer_pointer() == address
    assert describe_all(snapshot.Store("background").load()) == wanted
    (problem,) = snapshot.check({"w": state[0]})
    assert problem.path == "['w']" and "donated" in problem.reason


def _train(folder, dies_at=None):
    params, key, tx = {"w": jnp.ones(3)}, jax.random.key(1), optax.sgd(0.1, momentum=0.9)
    state = TrainState.create(apply_fn=None, params=params, tx=tx)  # The first step donates params.

    @partial(jax.jit, donate_argnums=0)
    def step(state, key):
        return state.apply_gradients(grads={"w": jax.random.normal(key, (3,))})

    shift = jax.jit(jnp.negative)
    for number in snapshot.Store(folder).range(4, every=1, exclude=["folder", "dies_at"]):
        if number == dies_at:
            return None
        key, subkey = jax.random.split(key)
        state = step(state, subkey)
        if number == 0:
            shift = jax.jit(partial(jnp.add, 2))
    return describe_all([state, shift(1)])


def a_range_loop_resumes():
    assert _train("broken", dies_at=2) is None
    assert _train("broken") == _train("unbroken")


def a_donated_array_that_the_loop_still_needs_is_refused():
    step, weights = jax.jit(lambda x: x + 1, donate_argnums=0), jnp.ones(3)
    with pytest.raises(snapshot.UnserializableError, match=r"weights.*donated"):
        for _ in snapshot.Store("stale").range(2, every=1):
            step(weights)


ONE_DEVICE = """
import warnings, jax, numpy as np, snapshot
with warnings.catch_warnings(record=True) as seen:
    values = snapshot.load("values.snapshot")
    (warning,) = seen
    assert warning.category is snapshot.SnapshotWarning and "map_location" in str(warning.message)
    snapshot.load("objects.snapshot", select="['equal']", map_location="cpu")
    assert len(seen) == 1
for name in ("rows", "blocks", "explicit", "committed"):
    assert np.array_equal(values[name], np.arange(4096).reshape(64, 64))
assert (values["rows"] + values["blocks"]).sharding.mesh.axis_names == ("x", "y")
"""


def fewer_devices_are_warned_of():
    subprocess.run([sys.executable, "-c", ONE_DEVICE], env=environment(XLA_FLAGS=""), check=True)


CHECKS = [
    readers_see_every_array,
    copies_are_exact,
    a_save_copies_nothing_and_leaves_donation_working,
    a_range_loop_resumes,
    a_donated_array_that_the_loop_still_needs_is_refused,
    fewer_devices_are_warned_of,
]

import pytest

from tests.libraries import two_processes
from tests.processes import run_script


def test_arrays_flax_and_optax_go_on(tmp_path):
    devices = "--xla_force_host_platform_device_count=4"
    quick = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}  # Compiling takes most of the time.
    two_processes.run("tests.libraries.jax_cases", tmp_path, XLA_FLAGS=devices, **quick)


ACTOR = """
    import warnings
    import numpy as np, ray, snapshot

    warnings.simplefilter("error", snapshot.SnapshotWarning)
    TWO_DEVICES = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}

    def scale(weights, table):
        return weights * 1.1 + table.sum()

    @snapshot.actor(runtime_env={"env_vars": TWO_DEVICES})
    class Learner:
        def __init__(self):
            import jax

            jax.config.update("jax_enable_x64", True)
            sharding = jax.NamedSharding(jax.make_mesh((2,), ("d",)), jax.P("d"))
            self.table = jax.device_put(np.arange(64, dtype="f4"), sharding)
            self.weights = jax.numpy.full(1000, 1 / 3)
            self.update = jax.jit(scale, donate_argnums=0)

        def step(self):
            self.weights = self.update(self.weights, self.table)
            return float(self.weights[0]), repr(self.table.sharding), repr(self.weights.aval)

    ray.init(address="local", num_cpus=2, include_dashboard=False)
    learner, store = Learner.remote(), snapshot.Store("run")
    ray.get(learner.step.remote())
    saving = store.save_async(learner)
    unbroken = ray.get([learner.step.remote() for _ in range(2)])
    saving.result()
    learner = store.load()
    assert ray.get([learner.step.remote() for _ in range(2)]) == unbroken
    assert snapshot.arrays("run")["table"].tolist() == list(range(64))
"""


@pytest.mark.large
def test_an_actor_keeps_its_sharding_and_donates_during_a_background_save(tmp_path):
    run_script(tmp_path, ACTOR)

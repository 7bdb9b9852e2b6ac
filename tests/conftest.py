import gc
import os

import pytest

from tests.processes import CHECKOUT, environment

# Ray's workers inherit this, and so can import the tests' own classes.
os.environ.update(environment(OMP_NUM_THREADS="1"))
os.environ["PYTHONPATH"] += os.pathsep + str(CHECKOUT / "tests" / "startup")
# Starting processes is most of the suite's time, so Ray starts none on the chance of needing it.
os.environ.update(RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0")

# Unless files are named, these start first, so that two workers end at about the same time.
LONGEST = ("tests/test_docs.py", "tests/libraries/")

pytest_plugins = ["tests.fast_set"]


def pytest_collection_modifyitems(config, items):
    if config.args_source is config.ArgsSource.TESTPATHS:
        items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))
    # Within a file, the tests that end the shared cluster come after those that use it.
    files = {path: number for number, path in enumerate(dict.fromkeys(i.path for i in items))}
    items.sort(key=lambda item: (files[item.path], "no_cluster" in item.fixturenames))


@pytest.fixture
def cluster():
    """A local Ray cluster, shared with the tests that follow until one needs it gone."""
    import ray

    # Ray would print the cluster's notices at any moment, also into what `capsys` reads later.
    ray._private.worker._worker_logs_enabled = False
    if not ray.is_initialized():
        ray.init(
            address="local", num_cpus=4, include_dashboard=False, object_store_memory=500 << 20
        )


@pytest.fixture
def no_cluster():
    """For tests that start a cluster of their own, or must do without."""
    import ray

    ray.shutdown()
    yield
    ray.shutdown()


@pytest.fixture
def no_automatic_collection():
    """Shows what only a cycle keeps alive."""
    gc.disable()
    yield
    gc.enable()

"""Only `make test-clouds` runs this file: it starts two clusters for each cloud."""

import pytest

from tests.processes import run_script
from tests.storage.test_clouds import cloud, on  # noqa: F401

pytestmark = pytest.mark.slow


@on("gs", "az")
def test_actors_resume_from_a_bucket_in_a_new_process(cloud, tmp_path):  # noqa: F811
    program = """
        import sys
        import numpy as np, ray, snapshot

        @snapshot.actor(num_cpus=0)
        class Walker:
            def __init__(self):
                self.rng, self.place = np.random.default_rng(1), np.zeros(300_000)

            def step(self):
                self.place += self.rng.normal(size=self.place.shape)
                return float(self.place.sum())

        ray.init(address="local", num_cpus=1, include_dashboard=False)
        file, store = f"{sys.argv[1]}/file", snapshot.Store(f"{sys.argv[1]}/run")
        if store.list():
            walkers = [snapshot.load(file), store.load()]
        else:
            walkers = [Walker.remote()]
            ray.get(walkers[0].step.remote())
            snapshot.save(walkers[0], file)
            store.save(walkers[0])
        print(*ray.get([walker.step.remote() for walker in walkers]))
    """
    unbroken, resumed = (run_script(tmp_path, program, cloud.url).split() for _ in range(2))
    assert resumed == 2 * unbroken

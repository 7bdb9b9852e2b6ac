"""`copy_state` and `clone` between actors, with no library but Ray."""

import os
import time

import numpy as np
import pytest
import ray

import snapshot
from tests.actors.subjects import Box, PlainBox, get, inside

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.mark.parametrize("cls", [Box, PlainBox], ids=["registered", "plain"])
def test_an_actor_takes_anothers_state_and_a_busy_one_is_named_with_its_method(cls):
    source, target = cls.remote(weights=np.arange(1 << 16)), cls.remote(stale=1)
    pid = inside(target, lambda _: os.getpid())
    snapshot.copy_state(source, target)
    assert inside(target, lambda self: (os.getpid(), list(vars(self)))) == (pid, ["weights"])
    np.testing.assert_equal(get(snapshot.clone(target), "weights"), np.arange(1 << 16))

    target.apply.remote(lambda _: time.sleep(1000))
    with pytest.raises(snapshot.BusyError, match=r"still running .*apply"):
        snapshot.copy_state(source, target, timeout=3)
    ray.kill(target)

import functools

import pytest
import ray

import registry
import snapshot
from tests.processes import run_script


class Holder:
    def __init__(self, last):
        self.first, self.last = [1], last


class NeedsInit:
    def __getstate__(self):
        return {"weights": [1.0]}

    def __setstate__(self, state):
        self.network.weights = state["weights"]


def passing_on(method):
    return functools.wraps(method)(lambda *args: method(*args))


class Wrapped(NeedsInit):
    __setstate__ = passing_on(NeedsInit.__setstate__)


@snapshot.serializable
class Declared(NeedsInit):
    pass


class Constructed:
    def __init__(self, broken=False):
        assert not broken

    def __reduce__(self):
        return Constructed, (True,)


class Miscalled:
    def __reduce__(self):
        return Miscalled, ([1], 2)


class Rebuilt:
    pass


class Filled:
    pass


registrar = registry.Registrar("tests.failed_loads")
registrar.adapter(Rebuilt, get_state=lambda _: [1], rebuild=lambda _: 1 / 0)
registrar.adapter(
    Filled, get_state=lambda _: [1], allocate=object.__new__, set_state=lambda *_: 1 / 0
)


@pytest.mark.parametrize(
    "cls", [NeedsInit, Wrapped, Declared, Constructed, Miscalled, Rebuilt, Filled]
)
def test_the_error_has_the_path(cls, tmp_path):
    snapshot.save({"all": [Holder(1), Holder(cls()), Holder(2)]}, tmp_path / "a")
    with pytest.raises(snapshot.RestoreError, match=r"^\['all'\]\[1\].last cannot be rebuilt: "):
        snapshot.load(tmp_path / "a")


def test_in_a_new_process(tmp_path):
    snapshot.save(Holder(NeedsInit()), tmp_path / "a")
    script = """
        import snapshot
        try:
            snapshot.load("a")
        except snapshot.RestoreError as error:
            print(error)
    """
    assert run_script(tmp_path, script).startswith("last cannot be rebuilt: AttributeError")


@snapshot.actor(num_cpus=0)
class Trainer:
    def __init__(self):
        self.parts = [NeedsInit()]


def test_in_an_actor_and_in_a_refs_value(cluster, tmp_path):
    snapshot.save(Holder(Trainer.remote()), tmp_path / "a")
    with pytest.raises(snapshot.RestoreError, match=r"last.parts\[0\] cannot be rebuilt"):
        snapshot.load(tmp_path / "a")
    snapshot.save(Holder(ray.put([Rebuilt()])), tmp_path / "b")
    with pytest.raises(snapshot.RestoreError, match=r"last\[0\] cannot be rebuilt"):
        snapshot.load(tmp_path / "b")

"""What format 2 added for instances and arrays. Running this module writes the fixture."""

import sys

import numpy as np

import snapshot
from tests.compat.corpus import FIXTURES


class Abort(SystemExit):
    __slots__ = ("step",)

    def __init__(self, step):
        super().__init__("diverged")
        self.code, self.step = 2, step


class Options:
    pass


def write(path):
    import ray

    ray.init(address="local", include_dashboard=False, object_store_memory=100 << 20)
    first, second = Options(), Options()
    second.__dict__ = vars(first)
    genomes = np.array(list("abcdef"), object)
    table = ray.get(ray.put(np.full(20_000, 7)))
    snapshot.save([Abort(5), first, second, genomes[:3], genomes[2:4], table[1:]], path)


def test_the_fixture():
    path = FIXTURES / "format-2" / "instances.snapshot"
    error, first, second, head, middle, table = snapshot.load(path, restore_rng=False)
    assert (error.args, error.code, error.step) == (("diverged",), 2, 5)
    assert vars(first) is vars(second)
    head[2] = "changed"
    assert middle.tolist() == ["changed", "d"]
    assert table.tolist() == [7] * 19_999 and not table.flags.writeable


if __name__ == "__main__":
    from tests.compat import test_instances_format_2  # Under this name, not the main script's.

    test_instances_format_2.write(sys.argv[1])

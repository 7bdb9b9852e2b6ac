"""Files cross between numpy 2 and numpy 1.26, which `make test` puts in build/numpy1."""

import pytest

from tests.processes import CHECKOUT, run_script

OLD = CHECKOUT / "build" / "numpy1"

SCRIPT = """
    import sys
    action, *where = sys.argv[1:]
    sys.path[:0] = where
    import numpy as np, snapshot

    if action == "save":
        np.random.seed(3)
        flat = np.arange(600, dtype=">f4")
        generators = [np.random.Generator(getattr(np.random, name)(1)) for name in
                      ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")]
        arrays = [
            flat, flat[100:].reshape(20, 25).T, np.array(["2020-02"], "M8[M]"), np.array(["é"]),
            np.ones(2, np.dtype([("a", "u1"), ("b", "f8", (2,))], align=True)),
            np.array([None, {}]), np.ma.array([1, 2], mask=[0, 1]), np.matrix([[1]]),
            np.rec.array([(1, 2.0)], names="a,b"), np.char.array(["x"]),
            np.float32(0.5), np.bool_(True), np.str_("s"), np.timedelta64(3, "s"),
        ]
        code = [np.tanh, np.mean, np.bool_, np.int64, np.linalg.norm, np.dtype("i2"), np.ma.masked]
        values = arrays, [*generators, np.random.RandomState(2)], code
        snapshot.save(values, "s")
    else:
        values = snapshot.load("s")
    arrays, generators, code = values
    print(np.__version__.split(".")[0])
    print([(a.dtype.descr, a.shape, a.tolist()) for a in arrays])
    print([type(a).__name__.rstrip("_") for a in arrays], np.shares_memory(*arrays[:2]))
    print([g.random() for g in (*generators, np.random)], generators[0].spawn(1)[0].random())
    assert code[:6] == [np.tanh, np.mean, np.bool_, np.int64, np.linalg.norm, np.dtype("i2")]
    assert code[6] is np.ma.masked
"""


@pytest.mark.slow
@pytest.mark.parametrize(("writer", "reader"), [([], [OLD]), ([OLD], [])], ids=["down", "up"])
def test_a_file_loads_under_the_other_numpy(tmp_path, writer, reader):
    assert OLD.is_dir(), "numpy 1.26 is missing: run `make test`"
    written_by, *written = run_script(tmp_path, SCRIPT, "save", *writer).splitlines()
    read_by, *read = run_script(tmp_path, SCRIPT, "load", *reader).splitlines()
    assert {written_by, read_by} == {"1", "2"}
    assert read == written

import hashlib

import pytest
from hypothesis import HealthCheck, given, seed, settings

import snapshot
from tests.codec.graphs import describe, graphs
from tests.codec.trips import trip
from tests.processes import run_script

QUICK = settings(max_examples=150, database=None, deadline=None, suppress_health_check=HealthCheck)


@seed(1)
@QUICK
@given(graphs())
def test_a_graph_and_its_copys_copy_are_alike(graph):
    once = trip(graph)
    twice = trip(once)
    assert describe(twice) == describe(once) == describe(graph)


@pytest.mark.slow
def test_graphs_are_alike_in_a_second_process(tmp_path):
    digests = []

    @seed(2)
    @QUICK
    @given(graphs())
    def write(graph):
        snapshot.save(graph, tmp_path / f"{len(digests):04}.snap")
        digests.append(hashlib.sha256(describe(graph).encode()).hexdigest())

    write()
    script = """
        import glob, hashlib, snapshot
        from tests.codec.graphs import describe
        for path in sorted(glob.glob("*.snap")):
            print(hashlib.sha256(describe(snapshot.load(path)).encode()).hexdigest())
    """
    assert run_script(tmp_path, script).split() == digests
    assert len(set(digests)) > 100

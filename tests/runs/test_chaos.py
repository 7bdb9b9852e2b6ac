import pytest

from tests.runs.chaos import survive


@pytest.mark.large
def test_a_run_whose_actors_and_nodes_are_killed_ends_as_an_unbroken_one(no_cluster, tmp_path):
    ours, theirs, killed = survive(tmp_path, kills=4, seed=0)
    assert ours == theirs and (killed["actors"], killed["nodes"]) == (3, 1)

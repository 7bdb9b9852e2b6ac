"""The adapters for RLlib."""

import pytest

from tests.compat.corpus import given_bytecode, load

pytestmark = pytest.mark.usefixtures("cluster")


def test_members():
    graph = load("rllib-members")
    assert graph["metric"].info["default_tags"] == {"run": "first"}
    assert (graph["defaults"][1], graph["defaults"][2]) == ("set", "2")
    assert [game.count for game in graph["envs"].envs[0].games.values()] == [0, 3]
    assert graph["buffer"].capacity == 70
    for name in ("envs", "buffer"):
        assert not [key for key in vars(graph[name]) if key.startswith("__")]


# It does not train on: what RLlib expects of its attributes changes with its version.
@given_bytecode("bytecode-rllib-algorithm")
def test_an_algorithm_with_a_remote_runner(graph):
    algorithm = graph["algorithm"]
    try:
        assert algorithm.iteration == 1 and algorithm.learner_group.is_local
        weights = algorithm.get_module().get_state()
        assert {name: value.tolist() for name, value in weights.items()} == graph["weights"]
        labels = algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner.label, local_env_runner=False
        )
        assert labels == ["remote"]
    finally:
        algorithm.stop()

"""A `PolicyMap` with stashes, in a snapshot and in a plain pickle."""

import pytest

import snapshot
from tests.compat import stored
from tests.compat.corpus import FORMAT_1, load, unpickle
from tests.compat.subjects import rules
from tests.compat.subjects.networks import Player

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.mark.parametrize("read", [load, unpickle])
def test_modules_go_on_learning(read):
    policies = read("policy-map-modules")
    assert type(policies) is snapshot.PolicyMap
    assert (list(policies), policies.capacity, policies.swappable) == (list(range(8)), 2, False)
    for number in range(8):
        player = policies[number]
        assert type(player) is Player and player.name == f"player {number}"
        player.learn()
        assert player.weight.tolist() == [[number - 1.25] * 2]


def test_the_fixture_has_stashes_of_the_codec_and_of_the_fast_path():
    ((_, blobs),) = stored.snapshots_in(FORMAT_1 / "policy-map-modules.snapshot")
    # The fast path writes a string with BINUNICODE, and the codec with SHORT_BINUNICODE.
    assert any(b"\x8c\x08player 0" in blob for blob in blobs)
    assert any(b"X\x08\0\0\0player 5" in blob for blob in blobs)


@pytest.mark.parametrize("read", [load, unpickle])
def test_products_are_still_poured_into_each_other(read):
    policies = read("policy-map-recipes")
    assert (policies.capacity, policies.swappable, policies.label) == (1, True, "league")
    rules.solvers_made.clear()
    assert [policies[number].weights.tolist() for number in range(3)] == [[0, 0], [1, 1], [2, 2]]
    assert rules.solvers_made == []

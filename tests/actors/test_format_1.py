import random

import pytest
import ray

import snapshot
from tests.actors.format_1 import FIXTURE, Member


def test_a_released_snapshot_of_actors_opens_whole(cluster):
    graph = snapshot.load(FIXTURE, restore_rng=False)
    try:
        state, drawn = ray.get(graph["member"].show.remote())
        assert graph["member"] == state["me"] == ray.get_actor("format-1")
        assert (state["weights"].tolist(), state["scratch"]) == ([0, 1, 2, 3, 4], None)
        assert drawn == random.Random(1).random()
        assert ray.get(state["peer"].show.remote())[0] == {"number": 7}
        assert state["refs"] == [graph["table"]]
        assert ray.get(graph["table"]).tolist() == [0, 1, 2]
        with pytest.raises(KeyError, match="it failed"):
            ray.get(graph["failed"])
        assert graph["class"] is Member
        assert graph["group"].bundle_specs == [{"CPU": 0.25}]
    finally:
        ray.util.remove_placement_group(graph["group"])

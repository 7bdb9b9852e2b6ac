"""A `SharedReplayBuffer`, which needs no cluster.

Its plain pickle is the address of memory that is long gone, so only its names are checked.
"""

import numpy as np
import pytest

import snapshot
from tests.compat.corpus import load


@pytest.mark.parametrize("kind", ["uniform", "prioritized"])
def test_a_buffer_has_its_rows_and_draws_as_it_would_have(kind):
    graph = load("replay-buffers")
    with graph["buffers"][kind] as buffer:
        assert type(buffer) is snapshot.SharedReplayBuffer and buffer.label == "replay"
        rows = buffer.get_all_transitions()
        assert rows["act"].ravel().tolist() == [4, 5, 2, 3] and rows["act"].dtype == np.int64
        assert rows["obs"].tolist() == [[4, -4], [5, -5], [2, -2], [3, -3]]
        assert (buffer.get_buffer_size(), buffer.get_next_index()) == (4, 2)
        assert kind == "uniform" or buffer.get_max_priority() == 6
        np.testing.assert_equal(buffer.sample(8), graph["next draws"][kind])

"""pandas' copy-on-write: after any way of loading, a write changes what it would have changed."""

import pickle

import numpy as np
import pandas as pd
import pytest

import snapshot
from tests.compat import corpus
from tests.compat.data_frames import sharing
from tests.processes import run_script


class Holder:
    def __init__(self, held):
        self.held = held


class WritesAsItLoads(Holder):
    def __setstate__(self, state):
        vars(self).update(state)
        self.column = self.held["a"]
        self.held.iloc[0, 0] = -1.0


def contents(each):
    if isinstance(each, pd.Index):
        return repr(each.tolist())
    return repr((each.to_numpy(object).tolist(), each.index.tolist()))


def go_on(cases, order=1):
    """Write to each column of each object in turn, and note what all of them hold then."""
    seen = {}
    for key, objects in cases.items():
        seen[key] = []
        for turn, each in enumerate(objects[::order]):
            if isinstance(each, pd.Series):
                each.iloc[turn % 2] = each.iloc[-1]
            elif isinstance(each, pd.DataFrame):
                for column in range(min(each.shape[1], 3))[::order]:
                    each.iloc[(turn + column) % 2, column] = each.iloc[-1, column]
            seen[key].append(list(map(contents, objects)))
    return seen


@pytest.fixture(scope="module")
def unbroken():
    return {order: go_on(sharing(), order) for order in (1, -1)}


def test_in_a_new_process_and_after_a_second_save(tmp_path, unbroken):
    snapshot.save(sharing(), tmp_path / "first")
    script = """
        import pickle, snapshot
        from tests.libraries.test_pandas import go_on

        snapshot.save(snapshot.load("first"), "second")
        seen = {1: go_on(snapshot.load("first")), -1: go_on(snapshot.load("second"), -1)}
        print(pickle.dumps(seen).hex())
    """
    assert pickle.loads(bytes.fromhex(run_script(tmp_path, script))) == unbroken


@pytest.mark.parametrize("order", [1, -1])
def test_in_a_snapshot_of_the_first_release(unbroken, order):
    assert go_on(corpus.load("pandas"), order) == unbroken[order]


def test_clone_and_copy_state(unbroken):
    source, target = Holder(sharing()), Holder(None)
    snapshot.copy_state(source, target)
    assert go_on(snapshot.clone(source).held) == unbroken[1]
    assert go_on(target.held, -1) == unbroken[-1]


@pytest.mark.parametrize("release", ["this", "first"])
def test_into_keeps_the_frames_and_spares_their_other_copies(tmp_path, unbroken, release):
    path = corpus.FORMAT_1 / "pandas.snapshot"
    if release == "this":
        snapshot.save(sharing(), path := tmp_path / "saved")
    live = sharing()
    go_on(live)
    frame = live["float", "twin"][0]
    outside = [each.copy(deep=False) for objects in live.values() for each in objects]
    before = list(map(contents, outside))
    snapshot.load(path, into=live, restore_rng=False)
    assert live["float", "twin"][0] is frame
    assert go_on(live) == unbroken[1]
    assert list(map(contents, outside)) == before


def test_into_spares_an_index_that_others_share(tmp_path):
    snapshot.save([pd.Series([1.0, 2.0], index=[5, 7]), pd.Index([5, 7])], tmp_path / "saved")
    index = pd.Index([1, 4])
    live, other = [pd.Series([0.0, 0.0], index=index), index], pd.Series([3, 3])
    other.index = index
    snapshot.load(tmp_path / "saved", into=live)
    assert [live[0].index.tolist(), live[1].tolist()] == [[5, 7], [5, 7]]
    assert other.index.tolist() == [1, 4]


def test_a_frame_as_the_target_of_copy_state():
    source = sharing()["float", "twin"][0]
    target = source * 2
    other = target.copy(deep=False)
    snapshot.copy_state(source, target)
    target.loc[1, "a"] = -1.0
    assert [target.loc[1, "twin"], source.loc[1, "a"], other.loc[1, "a"]] == [1.0, 1.0, 2.0]


def test_memory_that_was_shared_on_purpose_still_is():
    array = np.zeros((50, 2))
    frames = [pd.DataFrame(array, copy=False) for _ in range(2)]
    array, first, second = snapshot.clone([array, *frames])
    first.iloc[0, 0] = 1.0
    assert array[0, 0] == second.iloc[0, 0] == 1.0


def test_a_write_during_the_load_spares_what_is_yet_to_come():
    frame = pd.DataFrame({"a": np.arange(50.0)})
    holder, later = snapshot.clone([WritesAsItLoads(frame), frame.copy(deep=False)])
    assert [holder.held.iloc[0, 0], holder.column[0], later.iloc[0, 0]] == [-1.0, 0.0, 0.0]


def test_an_index_on_a_cycle():
    member = Holder(None)
    member.held = pd.Index([member], dtype=object)
    index = snapshot.clone(member.held)
    assert index[0].held is index

"""Actors in a torch process group. tests/distributed has the cases that take longer."""

import pytest
import ray

import snapshot
from tests import ranks


def test_three_ranks_resume_exactly_with_ddp_subgroups_and_fsdp(cluster, tmp_path):
    old = ranks.start(3, tmp_path / "meeting", ranks.three_ways)
    for done in (1, 2):  # DDP sorts its buckets between these two.
        ranks.steps(old)
        snapshot.save(old, tmp_path / f"after-{done}")
    unbroken = ranks.steps(old, 3)
    subgroups = ray.get([rank.new_subgroup.remote() for rank in old])

    (problem,) = snapshot.check(old[1:])
    assert problem.path == "[0]"
    assert "rank 1 of a process group of 3, without rank 0" in problem.reason
    del old

    new = snapshot.load(tmp_path / "after-2")
    assert ranks.steps(new, 3) == unbroken
    assert ray.get([rank.new_subgroup.remote() for rank in new]) == subgroups

    pids = ray.get([rank.pid.remote() for rank in new])
    snapshot.load(tmp_path / "after-1", into=new)
    assert ranks.steps(new, 4) == unbroken
    assert ray.get([rank.pid.remote() for rank in new]) == pids

    module = snapshot.load(tmp_path / "after-1", select="[0].parts[0].model.module")
    assert type(module) is ranks.Net
    with pytest.raises(snapshot.RestoreError, match="needs a torch process group"):
        snapshot.load(tmp_path / "after-1", select="[0].parts[0].model")

    weight = "[1].parts[2].model.first.weight"
    layout = [
        snapshot.load(tmp_path / "after-1", select=f"{weight}.{name}")
        for name in ("shape", "offsets", "placements", "mesh", "coordinate")
    ]
    assert layout == [[13, 7], [7, 0], [["Shard", 0]], [0, 1], [1]]
    assert snapshot.arrays(tmp_path / "after-1")[f"{weight}.local"].shape == (6, 7)

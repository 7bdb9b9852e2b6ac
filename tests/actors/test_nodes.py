"""Several nodes: some that cannot see the store, one that dies, and one that comes late."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import ray
from ray.cluster_utils import Cluster
from ray.core.generated import autoscaler_pb2
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import snapshot
from tests.actors.subjects import Box, eventually, get, inside, living

NODE = {"num_cpus": 1, "object_store_memory": 100 << 20}
SIZE = 3 << 18


@pytest.fixture
def nodes(no_cluster):
    cluster = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
    ray.init(address=cluster.address)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture
def private_folder(tmp_path, monkeypatch):
    """A path that leads each process to its own working directory: a disk that is not shared."""
    (tmp_path / "driver").mkdir()
    monkeypatch.chdir(tmp_path / "driver")
    return "/proc/self/cwd"


def weights(seed):
    return np.random.default_rng(seed).random(SIZE)


def load_weights(self, seed):
    self.set(weights=weights(seed), strided=weights(seed)[::2], raw=weights(seed).tobytes())


def holds_weights(self, seed):
    expected = weights(seed)
    self.weights[0] += 0
    return (
        np.array_equal(self.weights, expected)
        and np.array_equal(self.strided, expected[::2])
        and self.raw == expected.tobytes()
    )


def on(node):
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node.node_id, soft=False)}


def node_of(handle):
    return inside(handle, lambda _: ray.get_runtime_context().get_node_id())


@pytest.mark.large
def test_three_nodes_to_one_and_back_with_the_store_hidden_from_two(
    nodes, private_folder, tmp_path
):
    members = [nodes.head_node]
    for name in ("second", "third"):  # A node's workers start in the folder that it did.
        (tmp_path / name).mkdir()
        os.chdir(tmp_path / name)
        members.append(nodes.add_node(**NODE))
    os.chdir(tmp_path / "driver")
    boxes = [Box.options(**on(node)).remote() for node in members]
    inside(boxes[0], lambda _: os.chdir(tmp_path / "driver"))
    for seed, box in enumerate(boxes):
        inside(box, load_weights, seed)
    store, file = snapshot.Store(f"{private_folder}/store"), f"{private_folder}/file"
    first = store.save(boxes)
    again = store.save_async(boxes).result()
    snapshot.save(boxes, file)
    assert [inside(box, lambda _: os.path.exists(file)) for box in boxes] == [True, False, False]
    assert again.written_bytes < first.written_bytes / 20

    spread = store.load()
    assert [node_of(box) for box in spread] == [node.node_id for node in members]
    assert all(inside(box, holds_weights, seed) for seed, box in enumerate(spread))

    for node in members[1:]:
        nodes.remove_node(node)
    gathered = snapshot.load(file)
    assert {node_of(box) for box in gathered} == {nodes.head_node.node_id}
    assert all(inside(box, holds_weights, seed) for seed, box in enumerate(gathered))

    snapshot.save(gathered, tmp_path / "one")
    members[1:] = [nodes.add_node(**NODE), nodes.add_node(**NODE)]
    spread = snapshot.load(
        tmp_path / "one", actor_options={"num_cpus": 1, "scheduling_strategy": "DEFAULT"}
    )
    assert {node_of(box) for box in spread} == {node.node_id for node in members}
    assert all(inside(box, holds_weights, seed) for seed, box in enumerate(spread))


class Stalls:
    """Tells the test that its actor is being captured, and never finishes."""

    def __init__(self, flag):
        self.flag = flag

    def __reduce__(self):
        self.flag.touch()
        time.sleep(1000)


def test_a_node_killed_during_a_save_is_named_and_the_older_snapshot_stays(nodes, tmp_path):
    doomed = nodes.add_node(**NODE)
    boxes = {"safe": Box.options(**on(nodes.head_node)).remote(value=1)}
    boxes["doomed"] = Box.options(**on(doomed)).remote(value=2)
    store, flag = snapshot.Store(tmp_path / "store"), tmp_path / "capturing"
    store.save(boxes)
    inside(boxes["doomed"], lambda self: self.set(stalls=Stalls(flag)))

    def kill():
        eventually(flag.exists)
        nodes.remove_node(doomed, allow_graceful=False)

    killer = threading.Thread(target=kill)
    killer.start()
    with pytest.raises(snapshot.UnserializableError, match=r"\['doomed'\] +Box +the actor is dead"):
        store.save(boxes)
    killer.join()

    assert [get(box, "value") for box in store.load().values()] == [1, 2]


def test_a_cluster_that_can_grow_is_waited_for(nodes, path, caplog):
    snapshot.save([Box.remote(value=1)], path)
    group = autoscaler_pb2.NodeGroupConfig(resources={"CPU": 1, "fast": 1}, max_count=2)
    config = autoscaler_pb2.ClusterConfig(node_group_configs=[group]).SerializeToString()
    ray._private.worker.global_worker.gcs_client.report_cluster_config(config)
    fast = {"resources": {"fast": 1}}
    eventually(lambda: not living())

    with pytest.raises(snapshot.RestoreError, match=r"too few resources\n +fast +3 needed"):
        snapshot.load(path, actor_options={"resources": {"fast": 3}})
    with pytest.raises(snapshot.RestoreError, match=r"did not grow within 1 s\n +fast +1 needed"):
        snapshot.load(path, actor_options=fast, timeout=1)
    assert "waiting for the cluster to grow" in caplog.text
    assert not living()

    caplog.clear()
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(snapshot.load, path, actor_options=fast, timeout=60)
        eventually(lambda: "waiting for the cluster to grow" in caplog.text)
        nodes.add_node(**NODE, **fast)
        assert get(loading.result()[0], "value") == 1

"""Under `ray://` a handle is only a proxy, so saving it would save no actor."""

import pytest

from tests.processes import run_script

PROGRAM = """
import os, socket, sys
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=os.urandom(32).hex())
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # Or the server that Ray's proxy forks often dies.
import ray, snapshot
from ray.cluster_utils import Cluster
from tests.runs.subjects import Counted, Plain

with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
cluster = Cluster()
cluster.add_node(object_store_memory=100 << 20, ray_client_server_port=port)
with ray.init(cluster.address):
    snapshot.save([Counted.remote(0)], "actors")
with ray.init(f"ray://127.0.0.1:{port}"):
    held = {"a": Counted.remote(0), "b": Plain.remote(0), "ref": ray.put(1)}
    print([(each.path, "ray job submit" in each.reason) for each in snapshot.check(held)])
    snapshot.save({"x": 1}, "plain")
    print(snapshot.load("plain"))
    try:
        snapshot.load("actors")
    except snapshot.RestoreError as error:
        print("ray job submit" in str(error))
cluster.shutdown()
"""


@pytest.mark.slow
def test_actors_and_refs_are_refused_and_plain_values_are_not(tmp_path):
    assert run_script(tmp_path, PROGRAM).splitlines()[-3:] == [
        str([("['a']", True), ("['b']", True), ("['ref']", True)]),
        "{'x': 1}",
        "True",
    ]

"""Kills actors and nodes of a three-node cluster at random moments, under `store.run`.

Run with `python -m tests.runs.chaos KILLS [SEED]`. The run must end as an unbroken one does.
"""

import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress

import ray
from ray.cluster_utils import Cluster
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

import snapshot
from tests.runs.subjects import Counted, Plain, digest, train

NODE = {"num_cpus": 2, "object_store_memory": 100 << 20}
NAMES = ("a", "b", "c", "d")
# So that a dead node is noticed within seconds, and a slow one is not taken for dead.
HEALTH = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


def population():
    """It fills the two worker nodes. The padding makes each actor write a pack of its own."""
    group = ray.util.placement_group([{"CPU": 1}, {"CPU": 1}], strategy="SPREAD")
    group.wait(120)
    places = [
        PlacementGroupSchedulingStrategy(group, 0),
        PlacementGroupSchedulingStrategy(group, 1),
    ]
    rows = zip(NAMES, [Counted, Plain] * 2, [*places, "DEFAULT", "DEFAULT"], strict=True)
    return [
        cls.options(name=name, num_cpus=1, scheduling_strategy=place).remote(seed, 100_000)
        for seed, (name, cls, place) in enumerate(rows)
    ]


def step(members, number):
    slow = members[number % 4].train.remote(0.0, 0.03)
    train(members, number)
    ray.get([slow, members[0].ask.remote(members[2]), members[1].pid.remote()])


class Killer(threading.Thread):
    def __init__(self, cluster, kills, seed):
        super().__init__(daemon=True)
        self.cluster, self.kills, self.rng = cluster, kills, random.Random(seed)
        self.done, self.stepped, self.ended = Counter(), threading.Event(), threading.Event()

    def run(self):
        for number in range(self.kills):
            if number == 0 or self.rng.random() < 0.7:  # Otherwise it falls into the rollback.
                self.stepped.clear()
                self.stepped.wait()
            time.sleep(self.rng.uniform(0, 1.5))
            if number % 4 == 1:
                self.cluster.remove_node(self.rng.choice(self.workers()), allow_graceful=False)
                self.cluster.add_node(**NODE)
                self.done["nodes"] += 1
            else:
                while not self.kill_an_actor():
                    time.sleep(0.1)
                self.done["actors"] += 1
        self.ended.wait()  # A node's processes die with the thread that started them.

    def workers(self):
        return sorted(self.cluster.worker_nodes, key=lambda node: node.node_id)

    def kill_an_actor(self):
        """By its process, or through Ray."""
        name, by_signal = self.rng.choice(NAMES), self.rng.random() < 0.5
        for actor in ray._private.state.actors(actor_state_name="ALIVE").values():
            if actor["Name"] == name:
                with suppress(ProcessLookupError, ValueError):
                    os.kill(actor["Pid"], signal.SIGKILL) if by_signal else ray.kill(
                        ray.get_actor(name)
                    )
                    return True
        return False


def survive(folder, kills, seed):
    """Returns the digests of the run and of an unbroken one, and what was killed."""
    head = {**NODE, "num_cpus": 0, "include_dashboard": False, "_system_config": HEALTH}
    cluster = Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False)
    try:
        cluster.add_node(**NODE), cluster.add_node(**NODE)
        ray.init(address=cluster.address, log_to_driver=False)
        store, killer = snapshot.Store(folder, keep_last=2), Killer(cluster, kills, seed)
        members, stop = store.load_or(population), 0

        def watched(members, number):
            step(members, number)
            killer.stepped.set()

        killer.start()
        is_last = False
        while not is_last:
            is_last, stop = killer.done.total() == kills or not killer.is_alive(), stop + 30
            store.run(members, watched, stop, every=3, max_failures=None, background=stop % 60 == 0)
        survived = digest(members)

        unbroken = [cls.remote(seed, 100_000) for seed, cls in enumerate([Counted, Plain] * 2)]
        for number in range(stop):
            step(unbroken, number)
        killer.ended.set()
        return survived, digest(unbroken), dict(killer.done, steps=stop)
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs, killed = survive(scratch, int(sys.argv[1]), int([*sys.argv[2:], 0][0]))
    print(killed, "The digests are equal." if ours == theirs else "THE DIGESTS DIFFER.")
    sys.exit(ours != theirs)

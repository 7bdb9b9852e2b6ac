"""The three population parts, without torch."""

import numpy as np

import snapshot
from tests.compat.format_1.output import dump, save
from tests.compat.subjects.rules import make_solver

FIELDS = {"obs": {"shape": (2,)}, "act": {"dtype": np.int64}}


def replay_buffer(**options):
    buffer = snapshot.SharedReplayBuffer(4, FIELDS, seed=0, **options)
    for step in range(6):
        priority = {"priorities": step + 1} if options else {}
        buffer.add(obs=[step, -step], act=step, **priority)
    buffer.sample(3)
    buffer.label = "replay"
    return buffer


def solvers(capacity):
    policies = snapshot.PolicyMap(capacity, swappable=True)
    for number in range(3):
        policies[number] = make_solver([2])
        policies[number].weights[:] = number
    policies.label = "league"
    return policies


def write():
    buffers = {"uniform": replay_buffer(), "prioritized": replay_buffer(alpha=1.0, eps=0.0)}
    draws = {name: snapshot.clone(buffer).sample(8) for name, buffer in buffers.items()}
    save("replay-buffers", {"buffers": buffers, "next draws": draws})
    dump("replay-buffer", buffers["prioritized"])

    save("policy-map-built", solvers(3))
    save("policy-map-recipes", solvers(1))
    dump("policy-map-recipes", solvers(1))

    def draw(own, number):
        return np.random.rand(), 1

    with snapshot.SamplerPool(2, timeout=100, num_cpus=0) as pool:
        pool.set_seed(5)
        pool.invoke_all_map(lambda own, name: setattr(own, "name", name), ["left", "right"])
        pool.run_collect(2, draw)
        with snapshot.clone(pool) as twin:
            own_draws = twin.invoke_all(lambda own: np.random.rand())
            collected, _ = twin.run_collect(3, draw)
        save("sampler-pool", {"pool": pool, "next draws": own_draws, "next runs": collected})

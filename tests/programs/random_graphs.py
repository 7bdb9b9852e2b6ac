"""Changes random graphs in a `range` loop, and prints the seeds whose resume a caller can tell."""

import multiprocessing
import os
import random
import sys
from collections import deque
from functools import partial
from types import BuiltinMethodType

import numpy as np

import snapshot
import snapshot.api.range  # So that the forked processes need not.

KEYS = ["a", "b", 1, (0, 1)]
REPLACED = (tuple, partial, BuiltinMethodType)


class Node:
    def __init__(self, members=()):
        self.value, self.members = 0, list(members)


MAKERS = [
    lambda members: np.zeros(5000 if len(members) > 2 else 2),
    lambda members: dict(zip(KEYS, members, strict=False)),
    lambda members: lambda: members,
    lambda members: partial(print, members),
    lambda members: members.copy,
    *(Node, list, tuple, deque),
]


def members_of(obj):
    if isinstance(obj, partial):
        return list(obj.args)
    if callable(obj):
        return [obj.__self__ if isinstance(obj, BuiltinMethodType) else obj()]
    if isinstance(obj, Node | np.ndarray):
        return [obj.members] if isinstance(obj, Node) else []
    return list(obj.values() if isinstance(obj, dict) else obj)


def reached(root):
    found, pending = {}, [root]
    while pending:
        if id(obj := pending.pop()) not in found:
            found[id(obj)] = obj
            pending += members_of(obj)
    return list(found.values())


def change(root, rng):
    objects = reached(root)
    obj, other = rng.choice(objects), rng.choice([rng.choice(objects), Node(), np.ones(2), []])
    if isinstance(obj, np.ndarray):
        obj += rng.random()
    elif isinstance(obj, Node):
        obj.value += 1
    elif isinstance(obj, dict):
        obj[rng.choice(KEYS)] = other
    elif isinstance(obj, list | deque) and obj:
        obj[rng.randrange(len(obj))] = other
        obj.reverse()


def loop(root, rng, folder, dies_at):
    for step in snapshot.Store(folder).range(6, every=2, exclude=["dies_at"]):
        if step == dies_at:
            os._exit(0)
        for _ in range(5):
            change(root, rng)


def caller(seed, folder, dies_at, results):
    rng, made = random.Random(seed), [Node()]
    for _ in range(rng.choice([10, 30, 120])):
        made.append(rng.choice(MAKERS)(rng.choices(made, k=rng.randrange(5))))
    root = made[-3:] + rng.choices(made, k=3)
    held = [each for each in rng.choices(made, k=8) if not isinstance(each, REPLACED)]
    del made
    loop(root, rng, folder, dies_at)
    numbers = {id(each): number for number, each in enumerate(reached(root))}
    graph = [
        (
            type(each).__name__,
            each.sum() if isinstance(each, np.ndarray) else getattr(each, "value", None),
            [numbers[id(member)] for member in members_of(each)],
        )
        for each in reached(root)
    ]
    results.put((graph, [numbers.get(id(each)) for each in held]))


def in_a_process(seed, folder, dies_at=None):
    fork = multiprocessing.get_context("fork")
    results = fork.Queue()
    process = fork.Process(target=caller, args=(seed, folder, dies_at, results))
    process.start()
    result = results.get(timeout=60) if dies_at is None else None
    process.join()
    return result


def resumes_exactly(seed):
    for dies_at in (3, 5):
        in_a_process(seed, f"killed-{seed}", dies_at)
    return in_a_process(seed, f"killed-{seed}") == in_a_process(seed, f"unbroken-{seed}")


if __name__ == "__main__":
    print([seed for seed in range(int(sys.argv[1])) if not resumes_exactly(seed)])

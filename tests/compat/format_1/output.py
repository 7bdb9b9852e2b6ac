"""Writes one fixture, unless it exists."""

import pickle

import snapshot
from tests.compat.corpus import FORMAT_1


def save(name, value):
    if not (path := FORMAT_1 / f"{name}.snapshot").exists():
        snapshot.save(value, path)


def dump(name, value, dumps=pickle.dumps):
    if not (path := FORMAT_1 / f"{name}.pickle").exists():
        path.write_bytes(dumps(value))

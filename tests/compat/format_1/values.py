"""Instances, containers, large values, a deep graph and the global generators."""

import random
import threading

import numpy as np

from tests.compat.format_1.output import save
from tests.compat.subjects import objects


def instances():
    first, second = objects.Peer("first"), objects.Peer("second")
    first.peers.add(second)
    second.peers.add(first)
    plain = objects.Plain(number=7)
    plain.itself = plain
    tally, history = objects.Tally(list, wins=[1]), objects.History([1, 2])
    tally.label, history.label = "tally", "history"
    return {
        "plain": plain,
        "method": plain.names,
        "named": [objects.Plain, objects.Colour.GREEN, random, len, objects.NOTHING],
        "markers": [object()] * 2,
        "point": objects.Point(1, 2),
        "settings": objects.Settings(0.5, [8, 8]),
        "peer": first,
        "tally": tally,
        "window": objects.Window([1, 2, 3], 3),
        "failure": objects.Failure(3),
        "holder": objects.Holder(number=1, scratch="not saved"),
        "versioned": objects.Versioned(number=2),
        "history": history,
        "envelope": objects.Envelope(objects.Holder(lock=threading.Lock())),
        "large": [b"b" * 65536, bytearray(b"a" * 65536), "é\udc80" * 65536],
    }


def chain():
    link = None
    for number in range(1500):
        link = objects.Plain(number=number, next=link)
    return link


def generators():
    random.seed(1)
    np.random.seed(2)
    return [random.Random(3), np.random.default_rng(4), np.random.RandomState(5)]


def write():
    save("instances", instances())
    save("deep", chain())
    save("generators", generators())

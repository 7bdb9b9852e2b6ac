"""A `PolicyMap` of torch modules, with enough of one architecture for its fast path."""

import snapshot
from tests.compat.format_1.output import dump, save
from tests.compat.subjects.networks import Player


def write():
    policies = snapshot.PolicyMap(2)
    for number in range(8):
        policies[number] = Player(number)
    save("policy-map-modules", policies)
    dump("policy-map-modules", policies)

"""The order in which a restore takes the nodes of a catalog."""

from collections.abc import Container
from graphlib import CycleError, TopologicalSorter

from snapshot.core.catalog import Catalog, Kind
from snapshot.errors import RestoreError

_VALUES = (Kind.REF, Kind.FAILED_REF, Kind.SHARED, Kind.BUFFER)


def heights(catalog: Catalog, start: int, present: Container[int] = ()) -> dict[int, int]:
    """The nodes that `start` reaches short of those `present`, each after those that it holds.

    A node's height is above that of every node it holds, unless the two are in a cycle.
    """
    done: dict[int, int] = {}
    seen = {start}
    stack = [(start, iter(catalog.nodes[start].links))]
    while stack:
        number, links = stack[-1]
        link = next((each for each in links if each not in seen and each not in present), None)
        if link is None:
            stack.pop()
            below = (done[each] for each in catalog.nodes[number].links if each in done)
            done[number] = 1 + max(below, default=0)
        else:
            seen.add(link)
            stack.append((link, iter(catalog.nodes[link].links)))
    return done


def kept_alive(catalog: Catalog, start: int) -> set[int]:
    """The nodes that `start` holds, and those that these reach without a weak handle."""
    reached = list(dict.fromkeys((start, *catalog.nodes[start].links)))
    seen = set(reached)
    for number in reached:
        node = catalog.nodes[number]
        strong = {link for place, link in enumerate(node.links) if place not in node.weak}
        reached += strong - seen
        seen |= strong
    return seen


def values_in_order(catalog: Catalog, needed: list[int]) -> list[int]:
    """Refs and shared objects, each after those inside it. A handle needs no order."""
    values = {number for number in needed if catalog.nodes[number].kind in _VALUES}
    inside = {number: values.intersection(catalog.nodes[number].links) for number in values}
    try:
        return list(TopologicalSorter(inside).static_order())
    except CycleError as error:
        paths = ", ".join(catalog.nodes[number].path for number in error.args[1])
        raise RestoreError(f"these shared values hold each other: {paths}") from None

"""Works out which state goes where, and takes all of it, before any target changes."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from snapshot import codec
from snapshot.api.copy_state import endpoints
from snapshot.core import paths, process_groups
from snapshot.errors import ROOT, Problem, UnserializableError


@dataclass(frozen=True)
class Transfer:
    """One state, and the object or actor that it will overwrite."""

    path: str
    target: object
    taken: endpoints.StateCopy
    replacements: dict[int, object]
    """What the target gets in place of the source's links, by their numbers."""


@dataclass(frozen=True)
class Plan:
    """Every transfer of one `copy_state`, holders first."""

    transfers: list[Transfer]
    losses: list[Problem]


def plan(source: object, target: object) -> Plan:
    """Pair the actors and shared objects that the two hold, by path, all the way down."""
    # A link back to the source becomes one to the target, and one to the target the reverse.
    counterparts = {endpoints.identity(source): target, endpoints.identity(target): source}
    members = endpoints.kind(source) if endpoints.is_actor(source) else None
    waiting = deque([("", source, target)])
    transfers, problems, losses = [], [], []
    shared = set()
    while waiting:
        at, one, other = waiting.popleft()
        if endpoints.kind(one) != endpoints.kind(other):
            raise TypeError(
                f"cannot copy the state of a {endpoints.kind(one)} into a {endpoints.kind(other)}"
                f"{at and ' at '}{at}: use clone() to make another"
            )
        taken = endpoints.take(
            one, generators=endpoints.is_actor(one) and endpoints.is_actor(other)
        )
        problems += _within(at, taken.problems)
        losses += _within(at, taken.losses)
        theirs = endpoints.links_of(other) if taken.links else {}
        kept = set(map(endpoints.identity, theirs.values()))
        replacements = {}
        for number, (inner, link) in taken.links.items():
            key, path, match = endpoints.identity(link), paths.join(at, inner), theirs.get(inner)
            if key in counterparts:
                replacements[number] = counterparts[key]
            elif key in kept or endpoints.kind(link) == members:
                shared.add(key)
            elif match is None:
                shared.add(key)
                reason = "the target has none of its own to take it, so the two now share this one"
                losses.append(Problem(path, endpoints.kind(link), reason))
            elif not endpoints.can_overwrite(match):
                replacements[number] = counterparts[key] = codec.freeze(link).thaw()
            else:
                replacements[number] = counterparts[key] = match
                waiting.append((path, link, match))
        transfers.append((at, one, Transfer(at, other, taken, replacements)))
    if problems:
        raise UnserializableError(problems)
    used = shared | {endpoints.identity(one) for _, one, _ in transfers}
    for at, _, transfer in transfers:
        if endpoints.identity(transfer.target) in used:
            raise ValueError(
                f"the target's {at or ROOT} is also held elsewhere in the source or the target, "
                "so the copy would overwrite it with two states: use clone()"
            )
        used.add(endpoints.identity(transfer.target))
    planned = [transfer for _, _, transfer in transfers]
    return Plan(planned, [*losses, *_split_groups(planned)])


def _split_groups(transfers: list[Transfer]) -> Iterator[Problem]:
    """A target stays in its own process group, whose ranks agree only if all are overwritten."""
    ranks = [
        each for each in transfers if each.taken.membership and endpoints.is_actor(each.target)
    ]
    theirs = [endpoints.membership_of(each.target) for each in ranks]
    for each, membership in zip(ranks, theirs, strict=True):
        if membership is None:
            reason = "the source is a rank of a process group and the target is not: use clone()"
            yield Problem(each.path, endpoints.kind(each.target), reason)
    for group in process_groups.by_group(enumerate(theirs)):
        sources = process_groups.by_group((n, ranks[n].taken.membership) for n in group.members)
        first = ranks[group.first]
        if not group.is_whole:
            reason = f"it is overwritten as {group.gap()}"
        elif sources != [group]:
            reason = "the ranks of its process group do not get the same ranks of one other group"
        else:
            continue
        remedy = "so they may train apart: copy a list of all the ranks onto another such list"
        yield Problem(first.path, endpoints.kind(first.target), f"{reason}, {remedy}")


def _within(path: str, problems: Iterable[Problem]) -> list[Problem]:
    return [replace(problem, path=paths.join(path, problem.path)) for problem in problems]

"""How many bytes lie under a value, without a walk in Python."""

from collections.abc import Sequence

from snapshot._native import Term
from snapshot.core.catalog import Catalog
from snapshot.inspection.dtypes import dtype_of
from snapshot.inspection.model import Description, Large, Layout
from snapshot.inspection.streams import ParsedStream

_ELSEWHERE = ["buffer", "frozen", "external"]


class Sizes:
    """A node counts toward the first holder that has it, so a ring of actors is counted once."""

    def __init__(self, catalog: Catalog, part_sizes: Sequence[int]) -> None:
        self._known: dict[tuple[Description, ...], int] = {}
        self._holders = {0: 0}
        order = [0]
        for number in order:
            for link in catalog.nodes[number].links:
                if link not in self._holders:
                    self._holders[link] = number
                    order.append(link)
        self._nodes = [0 if n.part is None else part_sizes[n.part] for n in catalog.nodes]
        for number in reversed(order[1:]):
            self._nodes[self._holders[number]] += self._nodes[number]

    def of_node(self, number: int) -> int:
        """From the catalog, so its stream is not read."""
        return self._nodes[number]

    def of(self, value: Description, holders: Sequence[Description]) -> int:
        """Of the arrays, long strings and nodes that it reaches, short of its own holders."""
        if (key := (value, *holders)) not in self._known:
            self._known[key] = self._measure(value, holders)
        return self._known[key]

    def _measure(self, value: Description, holders: Sequence[Description]) -> int:
        if value.node is not None:
            return self._nodes[value.node]
        if isinstance(value.contents, Layout | Large):
            return value.contents.nbytes
        part, root = value.part, value.term
        if type(root) is not Term or not value.length:
            return 0
        stop = [each.term.id for each in holders if each.part is part and type(each.term) is Term]
        with part.explaining():
            elements = part.terms.elements(root, stop)
            total = sum(dtype_of(part, dtype).itemsize * count for dtype, count in elements)
            calls = part.terms.calls(root, _ELSEWHERE, stop, {})
            return total + sum(self._elsewhere(part, call) for call in calls)

    def _elsewhere(self, part: ParsedStream, call: Term) -> int:
        # Not through the part, whose allowance is for looking at each term a few times in all.
        operands = part.terms.operands
        if call.kind == "persistent":
            return part.size(operands(operands(call)[0])[1])
        arguments = operands(operands(call)[1])
        if call.constructor == "buffer":
            return part.size(arguments[0])
        if call.constructor == "frozen":
            return sum(map(part.reader.sizes.__getitem__, part.frozen_blobs(call)))
        node = part.external(call) if part.holder is None else None
        return (
            self._nodes[node] if isinstance(node, int) and self._holders[node] == part.node else 0
        )

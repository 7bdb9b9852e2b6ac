"""Whether a node has the labels that an actor's options insist on."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_SELECTOR = re.compile(r"(?P<negated>!?)(?:in\((?P<several>.*)\)|(?P<one>.*))")


@dataclass(frozen=True)
class Condition:
    """One demand on a node's labels."""

    key: str
    values: tuple[str, ...] | None
    """`None` for any value."""
    negated: bool

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated

    def __str__(self) -> str:
        values = "" if self.values is None else f"={'|'.join(self.values)}"
        return f"{'no ' if self.negated else ''}{self.key}{values}"


def conditions(options: Mapping[str, Any]) -> Iterator[Condition]:
    if not options.get("fallback_strategy"):
        for key, text in (options.get("label_selector") or {}).items():
            if match := _SELECTOR.fullmatch(text):
                values = (match["several"] or match["one"] or "").split(",")
                yield Condition(key, tuple(map(str.strip, values)), bool(match["negated"]))
    if isinstance(strategy := options.get("scheduling_strategy"), dict):
        for key, (operator, *values) in strategy.get("hard_labels", {}).items():
            yield Condition(key, tuple(values) or None, operator in ("NotIn", "DoesNotExist"))

"""What a commit checks first, be it to a store or to a single file."""

from collections.abc import Sequence
from typing import Any

from snapshot.storage.labels import check_labels
from snapshot.storage.manifest import Part


def check_commit(
    draft: str, parts: Sequence[Part], step: object, metadata: object, *, ended: bool
) -> tuple[int | None, dict[str, Any]]:
    """Return the labels as they are stored. `draft` is the name that its own parts carry."""
    labels = check_labels(step, metadata)
    if ended:
        raise ValueError("this draft has ended")
    if any(part.draft != draft for part in parts):
        raise ValueError("a part was written for another draft")
    return labels

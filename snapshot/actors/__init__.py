"""Ray actors: the decorator, the cut that saves them and the restore that brings them back."""

from snapshot.actors.decorator import actor
from snapshot.actors.save.safepoints import safepoint

__all__ = ["actor", "safepoint"]

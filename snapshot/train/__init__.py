"""For the function that Ray Train runs on each rank: `load_or` and `steps`."""

from snapshot.train.loop import load_or, steps

__all__ = ["load_or", "steps"]

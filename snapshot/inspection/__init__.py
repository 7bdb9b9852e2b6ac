"""Reads the objects of a snapshot without making them: nothing that it names is imported or run.

Only `inspection.arrays`, which gives the elements of arrays, imports numpy.
"""

from snapshot.inspection.lookup import LazyPath, PathError, find, walk
from snapshot.inspection.members import describe, program_of
from snapshot.inspection.model import Constant, Description, Large, Layout
from snapshot.inspection.sizes import Sizes
from snapshot.inspection.streams import ParsedSnapshot, Value

__all__ = [
    "Constant",
    "Description",
    "Large",
    "Layout",
    "LazyPath",
    "ParsedSnapshot",
    "PathError",
    "Sizes",
    "Value",
    "describe",
    "find",
    "program_of",
    "walk",
]

"""`unsaved-state`: the form of a loop over `store.range` keeps state outside the variables."""

import inspect
import sys
import traceback
from types import FrameType

from snapshot.api.frame_code import CodeFacts
from snapshot.core.notices import UNSAVED_STATE
from snapshot.errors import Notice

_AROUND = {
    "enumerate": "counts from its start again at a resume: use the numbers of store.range",
    "zip": "takes its other iterators from their start at a resume: call next() in the loop",
    CodeFacts.COMPREHENSION: "loses its earlier items at a resume: write a for statement",
}


def of_call(frame: FrameType) -> list[Notice]:
    """For the frame that is calling `store.range`."""
    around = CodeFacts(frame.f_code, frame.f_lasti).around_call()
    return [
        Notice(f"{name} around store.range", "", reason, UNSAVED_STATE)
        for name, reason in _AROUND.items()
        if name in around
    ]


def of_first_step(caller: FrameType) -> list[Notice]:
    """Call at the first number. Wrappers, such as a progress bar, are passed over."""
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        code = frame.f_code
        is_wrapper = code.co_flags & inspect.CO_GENERATOR or code.co_name == "__next__"
        if frame is caller and not is_wrapper:
            return []
        if not is_wrapper and not frame.f_globals.get("__name__", "").startswith("snapshot."):
            break
    if code.co_name in ("<listcomp>", "<setcomp>", "<dictcomp>"):  # Python 3.11 has a frame for it.
        name = CodeFacts.COMPREHENSION
        return [Notice(f"{name} around store.range", "", _AROUND[name], UNSAVED_STATE)]
    reason = (
        f"runs the loop, but the variables that are saved are those of {caller.f_code.co_name}, "
        "which called store.range: keep all of the run's state in those, or call store.range "
        "where the state is"
    )
    return [Notice(code.co_name, "", reason, UNSAVED_STATE)]

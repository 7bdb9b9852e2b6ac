"""The variables that a loop assigns anew before it reads them, so that a resume needs none."""

import dis
from collections.abc import Iterator
from types import FrameType

from snapshot.core.bytecode import with_inner

_ENDS = (
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
    "RERAISE",
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
)
_READ_ALL = frozenset({"locals", "vars", "globals", "eval", "exec"})


def is_temporary(name: str, frame: FrameType, even_if_unassigned: bool = False) -> bool:
    """Whether no way on from the head of this frame's `for` loop reads the present value."""
    code = frame.f_code
    shared = {*code.co_cellvars, *code.co_freevars}
    if code.co_name == "<module>":
        shared.update(*(each.co_names for each in with_inner(code) if each is not code))
    flow = _ControlFlow(frame)
    head = flow.instructions[flow.head]
    if name in shared or _READ_ALL.intersection(code.co_names) or head.opname != "FOR_ITER":
        return False
    pending, seen, is_assigned = [flow.head], {flow.head}, False
    while pending:
        instruction = flow.instructions[at := pending.pop()]
        stored, read = _stored_and_read(instruction)
        if name in stored:
            is_assigned |= head.offset < instruction.offset < head.argval
        elif name in read:
            return False
        else:
            following = set(flow.after(at)) - seen
            seen |= following
            pending += following
    return is_assigned or even_if_unassigned


class _ControlFlow:
    """The instructions of a frame by their index, and which can follow which."""

    def __init__(self, frame: FrameType) -> None:
        bytecode = dis.Bytecode(frame.f_code)
        self.instructions = list(bytecode)
        self._handlers = bytecode.exception_entries  # type: ignore[attr-defined]
        self._index = {each.offset: at for at, each in enumerate(self.instructions)}
        self.head = self._index[max(offset for offset in self._index if offset <= frame.f_lasti)]

    def after(self, at: int) -> Iterator[int]:
        each = self.instructions[at]
        if not each.opname.startswith(_ENDS) and at + 1 < len(self.instructions):
            yield at + 1
        if each.opcode in dis.hasjrel:
            yield self._index[each.argval]
        yield from (self._index[h.target] for h in self._handlers if h.start <= each.offset < h.end)


def _stored_and_read(instruction: dis.Instruction) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """From Python 3.13 on, one instruction may have two variables."""
    opname, names = instruction.opname, instruction.argval
    if not ("_FAST" in opname or opname.endswith(("_NAME", "_GLOBAL"))):
        return (), ()
    names = names if isinstance(names, tuple) else (names,)
    return names[: opname.count("STORE")], names[opname.count("STORE") :]

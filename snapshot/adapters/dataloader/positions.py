"""What is left of a sampler's or a dataset's iterator, read without advancing it.

These iterators are mostly Python generators, which cannot be copied. A *position* is a tuple that
can be saved: its first item names a function of `_RESUMERS`, and the rest are the arguments.
"""

import copy
import dis
import gc
import inspect
import operator
from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any

from torch.utils.data import BatchSampler, RandomSampler, SubsetRandomSampler
from torch.utils.data.dataloader import _InfiniteConstantSampler

from registry import Refusal
from snapshot.adapters.support.attributes import moved
from snapshot.core import bytecode

Position = tuple[Any, ...]

_DRAWN_AT_ONCE = 32
"""By a `RandomSampler` with replacement."""
_IDLE = ("NOP", "RESUME", "POP_TOP", "END_SEND", "END_FOR", "POP_ITER")


def position_of(iterator: Any, stateful: bool = False) -> Position:
    """If `stateful`, a `state_dict()` is trusted to hold a position, as torchdata trusts it."""
    if type(iterator) is _Chain:
        return "chain", *(position_of(part, stateful) for part in iterator.parts)
    if type(iterator).__name__ == "_BatchSamplerIterator" and stateful:
        return "holder", *without(iterator, "sampler_iter", stateful)
    if type(iterator) is not GeneratorType or iterator.gi_frame is None:
        return "iterator", iterator
    code, variables = iterator.gi_code, iterator.gi_frame.f_locals
    source: Any = variables.get(code.co_varnames[0]) if code.co_argcount else None
    is_its_iter = getattr(getattr(type(source), "__iter__", None), "__code__", None) is code
    is_unstarted = inspect.getgeneratorstate(iterator) == inspect.GEN_CREATED
    if type(source) is BatchSampler and isinstance(source.sampler, Iterator) and is_unstarted:
        return "batches", position_of(source.sampler, stateful), source.batch_size, source.drop_last
    if is_its_iter and (is_unstarted or type(source) is _InfiniteConstantSampler):
        return "start", source
    if stateful and is_its_iter and has_state_dict(source):
        return "state_dict", source, source.state_dict()
    if reader := _STOCK.get(code):
        try:
            return reader(iterator, source, variables)
        except KeyError as missing:
            raise moved(type(source), [f"variable {missing}"]) from None
    if (inner := _last_delegate(iterator)) is not None:
        return position_of(inner, stateful)
    raise Refusal(
        f"it is in the middle of the generator {code.co_qualname}, which cannot be saved: have "
        "__iter__ return iter() of a list, or an object with __next__; or add state_dict() and "
        "load_state_dict(), and use torchdata's StatefulDataLoader"
    )


def resume(position: Position) -> Any:
    kind, *arguments = position
    return _RESUMERS[kind](*arguments)


def has_state_dict(obj: object) -> bool:
    return all(hasattr(type(obj), name) for name in ("state_dict", "load_state_dict"))


def without(holder: object, name: str, stateful: bool) -> tuple[Any, str, Position]:
    """A copy of `holder` that lacks the iterator of that name, and the iterator's position."""
    bare = copy.copy(holder)
    return bare, name, position_of(vars(bare).pop(name), stateful)


def _of_batches(generator: Any, sampler: Any, variables: Any) -> Position:
    return "batches", position_of(variables["sampler_iter"]), sampler.batch_size, sampler.drop_last


def _of_subset(generator: Any, sampler: Any, variables: Any) -> Position:
    return "iterator", iter([sampler.indices[i] for i in copy.copy(_stack(generator)[-1])])


def _of_random(generator: Any, sampler: Any, variables: Any) -> Position:
    """It draws whole rounds in a loop, and then the remainder, even if that is empty."""
    drawn, count = position_of(generator.gi_yieldfrom), variables["n"]
    loops = [each for each in _stack(generator) if type(each) is type(iter(range(0)))]
    if not loops:
        return drawn
    size = _DRAWN_AT_ONCE if sampler.replacement else count
    rest = RandomSampler(range(count), sampler.replacement, generator=variables["generator"])
    rest._num_samples = operator.length_hint(loops[0]) * size + sampler.num_samples % size
    return "chain", drawn, ("start", rest)


def _stack(generator: Any) -> list[Any]:
    """The iterators that a suspended generator holds, with that of its innermost loop last."""
    return [each for each in gc.get_referents(generator) if isinstance(each, Iterator)]


def _last_delegate(generator: Any) -> Any:
    """The `it` of a `yield from it` or a `for x in it: yield x`, if nothing follows that."""
    code = bytecode.instructions(generator.gi_code, without=_IDLE)
    before = [each for each in code if each.offset <= generator.gi_frame.f_lasti]
    after = code[len(before) :]
    if generator.gi_yieldfrom is not None:
        is_last = after[0].opname == "JUMP_BACKWARD_NO_INTERRUPT" and _returns(after[1:])
        return generator.gi_yieldfrom if is_last else None
    loops = [at for at, each in enumerate(before) if each.opname == "FOR_ITER"]
    if not loops or after[0].opname != "JUMP_BACKWARD":
        return None
    head, *body, _ = before[loops[-1] :]
    steps = "_".join(each.opname for each in body).removesuffix("_BORROW")
    names = {name for each in body for name in each.argrepr.split(", ")}
    only_yields = steps == "STORE_FAST_LOAD_FAST" and len(names) == 1
    is_last = after[0].offset < head.argval <= after[1].offset and _returns(after[1:])
    return _stack(generator)[-1] if only_yields and is_last else None


def _returns(code: list[dis.Instruction]) -> bool:
    names = [each.opname for each in code[:2]]
    return names[0] == "RETURN_CONST" or names == ["LOAD_CONST", "RETURN_VALUE"]


class _Chain:
    """As `itertools.chain`, which does not show its parts."""

    def __init__(self, *positions: Position) -> None:
        self.parts = list(map(resume, positions))

    def __iter__(self) -> "_Chain":
        return self

    def __next__(self) -> Any:
        while self.parts:
            try:
                return next(self.parts[0])
            except StopIteration:
                del self.parts[0]
        raise StopIteration


def _from_state_dict(source: Any, state: Any) -> Any:
    source.load_state_dict(state)
    return iter(source)


def _holder(bare: Any, name: str, position: Position) -> Any:
    setattr(bare, name, resume(position))
    return bare


_STOCK: dict[Any, Callable[[Any, Any, Any], Position]] = {
    BatchSampler.__iter__.__code__: _of_batches,
    RandomSampler.__iter__.__code__: _of_random,
    SubsetRandomSampler.__iter__.__code__: _of_subset,
}
_RESUMERS: dict[str, Callable[..., Any]] = {
    "iterator": lambda iterator: iterator,
    "start": iter,
    "chain": _Chain,
    "batches": lambda inner, size, drop_last: iter(BatchSampler(resume(inner), size, drop_last)),
    "state_dict": _from_state_dict,
    "holder": _holder,
}

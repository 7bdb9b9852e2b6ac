"""The public class.

Which worker gets which call depends on the arguments and the results, never on timing. That costs
some balance when calls are uneven, and is what lets a resumed pool repeat an unbroken one.
"""

import numbers
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import ray
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from snapshot.core.deadline import DEFAULT_TIMEOUT
from snapshot.core.validate import not_negative, seconds, whole
from snapshot.errors import BusyError
from snapshot.population.sampler.calls import Calls
from snapshot.population.sampler.worker import Job, SamplerWorker

QUEUE_DEPTH = 8
"""How many calls a worker may be given ahead, so that it need not wait for a slower one."""

_BY_KEYWORD: Any = object()
"""For a parameter that was not given by position. One that was leaves its name free for `fn`."""


class SamplerPool:
    """`num_workers` Ray actors, each with a namespace that lasts between calls and is saved.

    Every `fn` takes that namespace first; keywords that a method does not know are passed on to
    it, and so are `fn=`, `args=` and `n=` where the method got its own by position. A call fails
    with BusyError once a worker has given no result for `timeout` seconds.
    """

    def __init__(
        self, num_workers: int, *, timeout: float | None = DEFAULT_TIMEOUT, **ray_options: Any
    ) -> None:
        self.num_workers = whole("num_workers", num_workers, least=1)
        self.timeout = seconds(timeout)
        if ray_options.get("max_concurrency", 1) != 1:
            raise ValueError("a worker runs one call at a time: leave max_concurrency out")
        self._seed = secrets.randbits(128)
        self._collections = 0
        worker_class = SamplerWorker.options(**ray_options)  # type: ignore[attr-defined]
        self._workers = [worker_class.remote() for _ in range(self.num_workers)]

    def invoke_all(
        self, fn: Callable[..., Any] = _BY_KEYWORD, /, *args: Any, **kwargs: Any
    ) -> list[Any]:
        """Call `fn(namespace, *args)` once in each worker."""
        fn = _own("fn", fn, kwargs)
        job = self._share(fn, args, kwargs)
        return self._on_each(lambda _, worker: worker.call.remote(job))

    def invoke_all_map(
        self,
        fn: Callable[..., Any] = _BY_KEYWORD,
        args: Iterable[Any] = _BY_KEYWORD,
        /,
        **kwargs: Any,
    ) -> list[Any]:
        """Call `fn(namespace, args[i])` in worker i."""
        fn, items = _own("fn", fn, kwargs), list(_own("args", args, kwargs))
        if len(items) != self.num_workers:
            raise ValueError(
                f"invoke_all_map takes one argument for each of the {self.num_workers} workers, "
                f"not {len(items)}: run_map takes any number"
            )
        job = self._share(fn, (), kwargs)
        return self._on_each(lambda index, worker: worker.call.remote(job, items[index]))

    def run_map(
        self,
        fn: Callable[..., Any] = _BY_KEYWORD,
        args: Iterable[Any] = _BY_KEYWORD,
        /,
        *,
        progress_bar: bool | str = False,
        **kwargs: Any,
    ) -> list[Any]:
        """`fn(namespace, item)` for each item, in order. Workers take the items in turn."""
        fn, items = _own("fn", fn, kwargs), list(_own("args", args, kwargs))
        job = self._share(fn, (), kwargs)
        results: list[Any] = []
        with _bar(progress_bar, len(items)) as show, Calls(self.timeout) as calls:
            while len(results) < len(items):
                ahead = min(len(items), len(results) + QUEUE_DEPTH * self.num_workers)
                for position in range(len(results) + len(calls), ahead):
                    index = position % self.num_workers
                    calls.add(index, self._workers[index].call.remote(job, items[position]))
                results.append(calls.take())
                show(len(results))
        return results

    def run_collect(
        self,
        n: float = _BY_KEYWORD,
        fn: Callable[..., tuple[Any, float]] = _BY_KEYWORD,
        /,
        *args: Any,
        min_runs: int | None = None,
        progress_bar: bool | str = False,
        **kwargs: Any,
    ) -> tuple[list[Any], Any]:
        """Gather runs of `fn(namespace, number, *args)`, which returns `(result, count)`.

        Returns the results of runs 1, 2, ... up to the first at which the counts reach `n` and
        there are `min_runs`, and the sum of those counts. Each run starts with the global
        generators seeded from the pool's seed and the run's number.
        """
        n, fn = _own("n", n, kwargs), _own("fn", fn, kwargs)
        not_negative("n", n)
        least = 0 if min_runs is None else whole("min_runs", min_runs, least=0)
        job = self._share(fn, args, kwargs)
        self._collections += 1
        results: list[Any] = []
        total: Any = 0
        last_gain = time.monotonic()
        with _bar(progress_bar, n) as show, Calls(self.timeout) as calls:
            while total < n or len(results) < least:
                done = len(results)
                for position in range(done + len(calls), done + self._ahead(n, least, done, total)):
                    index = position % self.num_workers
                    run = self._workers[index].run
                    calls.add(index, run.remote(job, self._seed, self._collections, position + 1))
                result, count = _result_and_count(calls.take(), done + 1)
                results.append(result)
                total += count
                show(min(total, n))
                if count or len(results) <= least:
                    last_gain = time.monotonic()
                elif self.timeout is not None and time.monotonic() - last_gain > self.timeout:
                    raise BusyError(f"every run for {self.timeout} s has returned a count of 0")
        return results, total

    def set_seed(self, seed: int) -> None:
        """Seed `random`, numpy and torch with `seed + i` in worker i, and later collections."""
        seed = whole("seed", seed, least=0)
        if seed + self.num_workers > 2**32:
            raise ValueError(f"numpy takes seeds below 2**32, and the workers count up from {seed}")
        self._on_each(lambda index, worker: worker.seed.remote(seed + index))
        self._seed, self._collections = seed, 0

    def stop(self) -> None:
        """End the workers. Their namespaces are lost."""
        workers, self._workers = self._workers, []
        if ray.is_initialized():
            for worker in workers:
                ray.kill(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _share(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Serialize what every call needs once."""
        self._check_running()
        if not callable(fn):
            raise TypeError(f"fn must be a function of a worker's namespace, not {fn!r}")
        return ray.put(Job(fn, args, kwargs))

    def _on_each(self, send: Callable[[int, Any], Any]) -> list[Any]:
        self._check_running()
        with Calls(self.timeout) as calls:
            for index, worker in enumerate(self._workers):
                calls.add(index, send(index, worker))
            return [calls.take() for _ in self._workers]

    def _ahead(self, n: float, least: int, done: int, total: float) -> int:
        """How many runs to have under way: half of those that seem to be needed, or one each."""
        needed = max(least - done, (n - total) * done / total / 2 if total else 0)
        return int(min(max(needed, self.num_workers), QUEUE_DEPTH * self.num_workers))

    def _check_running(self) -> None:
        if not self._workers:
            raise RuntimeError("this SamplerPool has been stopped")


def _own(name: str, positional: Any, keywords: dict[str, Any]) -> Any:
    """A method's own argument, which is taken out of `keywords` unless it came by position."""
    if positional is not _BY_KEYWORD:
        return positional
    if name not in keywords:
        raise TypeError(f"missing the argument {name!r}: give it by position or as {name}=")
    return keywords.pop(name)


def _result_and_count(value: Any, number: int) -> tuple[Any, Any]:
    match value:
        case (result, count):
            # As a Python number: a sum of narrow numpy ones would wrap around and never reach `n`.
            count = count.item() if getattr(count, "shape", None) == () else count
            if isinstance(count, numbers.Real):
                not_negative(f"the count of run {number}", float(count))
                return result, count
    raise TypeError(f"fn must return (result, count), but run {number} returned {value!r:.80}")


@contextmanager
def _bar(title: bool | str, total: float) -> Iterator[Callable[[float], None]]:
    if title is False:
        yield lambda _: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("Sampling" if title is True else title, total=total)
        yield lambda completed: progress.update(task, completed=completed)

import os
import random
import signal
import time

import numpy as np
import pytest
import ray

import snapshot
from snapshot import SamplerPool


@pytest.fixture(scope="module")
def started():
    pools = {}
    yield pools
    for pool in pools.values():
        pool.stop()


@pytest.fixture
def pool_of(cluster, started):
    """Actors are slow to start, so tests share them."""

    def pool_of(workers):
        if workers not in started:
            started[workers] = SamplerPool(workers)
        return started[workers]

    return pool_of


def episode(_, number, scale=1):
    length = int(np.random.randint(1, 20))
    time.sleep(0.002 * (number % 3))
    return (number, random.random() * scale), length


def test_each_worker_keeps_its_own_namespace(pool_of):
    pool = pool_of(3)
    pool.invoke_all_map(
        lambda own, name, suffix: setattr(own, "name", name + suffix), "abc", suffix="!"
    )
    assert pool.invoke_all(lambda own, times: own.name * times, ray.put(2)) == [
        "a!a!",
        "b!b!",
        "c!c!",
    ]
    mapped = pool.run_map(lambda own, item, plus: (own.name[0], item + plus), range(100), plus=1)
    assert mapped == [("abc"[item % 3], item + 1) for item in range(100)]
    assert pool.run_map(lambda own, item: item, []) == []

    def echo(own, /, *given, **keywords):
        return keywords, 1

    clashing = {"fn": 1, "args": 2, "n": 3, "self": 4}
    assert pool.invoke_all(echo, **clashing) == [(clashing, 1)] * 3
    assert pool.invoke_all_map(echo, "abc", **clashing) == [(clashing, 1)] * 3
    assert pool.run_map(echo, "a", **clashing) == [(clashing, 1)]
    assert pool.run_collect(1, echo, **clashing) == ([clashing], 1)
    assert pool.invoke_all(fn=echo) == pool.invoke_all_map(fn=echo, args="abc") == [({}, 1)] * 3
    assert pool.run_map(echo, args="a", fn=1) == [({"fn": 1}, 1)]
    assert pool.run_collect(n=1, fn=echo) == pool.run_collect(1, fn=echo) == ([{}], 1)
    with pytest.raises(TypeError, match="missing the argument 'args'"):
        pool.run_map(echo)


def test_worker_i_is_seeded_with_seed_plus_i_even_if_it_imports_torch_later(cluster):
    def draw(_):
        import torch

        return random.random(), np.random.rand(), torch.rand(()).item()

    import torch

    expected = [
        (
            random.Random(seed).random(),
            np.random.RandomState(seed).rand(),
            torch.rand((), generator=torch.Generator().manual_seed(seed)).item(),
        )
        for seed in (40, 41)
    ]
    with SamplerPool(2) as pool:
        for _ in range(2):
            pool.set_seed(40)
            assert pool.invoke_all(draw) == expected


def test_run_collect_gives_the_same_for_any_number_of_workers(pool_of):
    outcomes = []
    for workers in (1, 3):
        pool = pool_of(workers)
        pool.set_seed(5)
        outcomes.append([pool.run_collect(400, episode, scale=2) for _ in range(2)])
    assert outcomes[0] == outcomes[1]
    (results, total), second = outcomes[0]
    assert [number for number, _ in results] == list(range(1, len(results) + 1))
    assert len({value for _, value in results}) == len(results)
    assert 400 <= total < 420
    assert (results, total) != second


@pytest.mark.parametrize(
    ("n", "min_runs", "runs"), [(0, None, 0), (10, None, 2), (11, None, 3), (10, 7, 7), (0, 1, 1)]
)
def test_run_collect_stops_at_the_first_run_that_is_enough(pool_of, n, min_runs, runs):
    def run(_, number, count):
        assert number <= runs, "runs that were started ahead must not matter"
        return number, count

    collected = pool_of(3).run_collect(n, run, 5, min_runs=min_runs)
    assert collected == (list(range(1, runs + 1)), 5 * runs)


def test_an_exception_arrives_with_its_traceback_and_the_pool_goes_on(pool_of):
    def fragile(_, item):
        return {0: "a", 2: "c"}[item]

    pool = pool_of(3)
    with pytest.raises(KeyError) as caught:
        pool.run_map(fragile, [0, 1, 2] * 20)
    assert "in fragile" in str(caught.value)
    assert caught.value.__notes__ == ["Raised in worker 1 of the SamplerPool."]
    assert pool.run_map(fragile, [2, 0]) == ["c", "a"]


def test_a_slow_a_dead_and_a_stopped_worker_are_each_named(cluster):
    pool = SamplerPool(2)
    pids = pool.invoke_all(lambda _: os.getpid())
    pool.timeout = 0.5
    with pytest.raises(snapshot.BusyError, match=r"count of 0|gave no result"):
        pool.run_collect(1, lambda _, number: (None, 0))
    pool.timeout = 3
    with pytest.raises(snapshot.BusyError, match=r"worker 1 .* no result in 3"):
        pool.invoke_all_map(lambda _, seconds: time.sleep(seconds), [0, 1000])
    pool.timeout = 120
    os.kill(pids[1], signal.SIGKILL)
    with pytest.raises(snapshot.SnapshotError, match="worker 1 of the SamplerPool is dead"):
        pool.invoke_all(lambda _: None)
    pool.stop()
    pool.stop()
    with pytest.raises(RuntimeError, match="has been stopped"):
        pool.invoke_all(lambda _: None)


def test_a_restored_pool_goes_on_like_the_original(cluster, tmp_path):
    def walk(own, step):
        own.position += step * own.rng.random() + np.random.rand()
        return own.position

    def go_on(pool):
        return pool.run_map(walk, range(9)), pool.run_collect(60, episode), pool.run_map(walk, [1])

    def start(own, seed):
        own.position, own.rng = 0.0, np.random.default_rng(seed)

    with SamplerPool(2) as pool:
        pool.invoke_all_map(start, [1, 2])
        go_on(pool)
        snapshot.save(pool, tmp_path / "pool")
        with snapshot.load(tmp_path / "pool") as restored:
            assert go_on(restored) == go_on(pool)


def test_a_progress_bar_is_shown_only_when_asked_for(pool_of, capsys):
    pool = pool_of(1)
    pool.run_map(lambda _, item: item, range(7))
    assert "7/7" not in capsys.readouterr().err
    pool.run_map(lambda _, item: item, range(7), progress_bar="Rollouts")
    pool.run_collect(9, lambda _, number: (None, 2), progress_bar=True)
    shown = capsys.readouterr().err
    assert all(text in shown for text in ("Rollouts", "7/7", "9/9"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: SamplerPool(0), ValueError, "num_workers must be at least 1"),
        (lambda _: SamplerPool(1, max_concurrency=2), ValueError, "one call at a time"),
        (lambda _: SamplerPool(1, num_cpu=1), ValueError, "num_cpu"),
        (lambda pool: pool.invoke_all("fn"), TypeError, "fn must be a function"),
        (lambda pool: pool.invoke_all_map(print, [1, 2]), ValueError, "1 workers, not 2"),
        (lambda pool: pool.run_collect(-1, print), ValueError, "n must be"),
        (lambda pool: pool.run_collect(1, lambda *_: 3), TypeError, r"\(result, count\).*run 1"),
        (lambda pool: pool.run_collect(1, lambda *_: (0, -1)), ValueError, "count of run 1"),
        (lambda pool: pool.set_seed(2**32), ValueError, r"below 2\*\*32"),
    ],
)
def test_wrong_calls_are_explained(pool_of, call, error, message):
    with pytest.raises(error, match=message):
        call(pool_of(1))


@pytest.mark.parametrize(
    ("count", "runs"), [(np.uint8(200), 2), (np.array(200), 2), (np.True_, 250)]
)
def test_counts_from_numpy_add_up_as_python_numbers(pool_of, count, runs):
    results, total = pool_of(3).run_collect(250, lambda _, number: (number, count))
    assert (len(results), total) == (runs, runs * int(count))


def test_a_generator_is_not_taken_for_its_first_item(pool_of):
    with pytest.raises(TypeError, match="returned a generator"):
        pool_of(3).invoke_all(lambda _: (item for item in [1]))

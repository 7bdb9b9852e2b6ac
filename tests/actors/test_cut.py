"""Tokens pass between actors while cuts are taken. Each cut must hold them all."""

import asyncio
import random
import threading
import time

import pytest
import ray

import snapshot
from snapshot import codec
from snapshot.actors.runtime import control
from snapshot.actors.save import agent
from snapshot.api.save import capture_in_memory
from snapshot.core.catalog import Kind
from snapshot.ray_compat import (
    actor_handles,
    gcs,
)
from tests.actors.subjects import polling

pytestmark = pytest.mark.usefixtures("cluster")

ACCOUNTS, TOKENS, CUTS = 3, 1000, 100


@ray.remote(num_cpus=0)
def slowly(value):
    time.sleep(0.01)
    return value


class Account:
    def __init__(self, seed):
        self.tokens, self.random, self.lock = TOKENS, random.Random(seed), threading.Lock()
        self.peers = self.vault = None

    def meet(self, peers, vault):
        self.peers, self.vault = peers, vault

    def add(self, amount):
        with self.lock:
            self.tokens += amount

    def send_on(self, hops):
        """Fire and forget, half the time with an argument that is not ready."""
        if hops:
            self.add(-1)
            amount = slowly.remote(1) if self.random.random() < 0.5 else 1
            self.random.choice(self.peers).receive.remote(amount, hops - 1)

    def receive(self, amount, hops):
        self.add(amount)
        if self.vault:
            self.add(-2)
            ray.get(self.vault.receive.remote(2, 0))
        self.send_on(hops)


@snapshot.actor(num_cpus=0)
class Serial(Account):
    pass


@snapshot.actor(num_cpus=0, max_concurrency=4)
class Threaded(Account):
    pass


@snapshot.actor(num_cpus=0)
class Async(Account):
    async def receive(self, amount, hops):
        await asyncio.sleep(0.001)
        self.add(amount)
        self.add(-2)
        await self.vault.receive.remote(2, 0)
        self.send_on(hops)


@pytest.fixture(params=[Serial, Threaded, Async], ids=["serial", "threaded", "async"])
def bank(request):
    accounts = [request.param.remote(seed) for seed in range(ACCOUNTS)]
    vault = Serial.remote(ACCOUNTS)
    ray.get([account.meet.remote(accounts, vault) for account in accounts])
    yield [*accounts, vault]
    for account in (*accounts, vault):
        ray.kill(account)


def tokens_in(source):
    total = 0
    for number, node in enumerate(source.catalog.nodes):
        if node.kind is Kind.ACTOR:
            into = Account.__new__(Account)
            bindings, externals = codec.bind([node.header]), [None] * len(node.links)
            codec.decode(
                source.reader_of(number), node.header, bindings, externals=externals, into=into
            )
            total += into.tokens
    return total


def stir(bank):
    for account in bank[:-1]:
        account.receive.remote(0, 2)


def test_every_cut_under_traffic_holds_every_token(bank):
    totals = []
    for cut in range(CUTS):
        stir(bank)
        # Every other cut must find the rest of the bank through its first account.
        totals.append(tokens_in(capture_in_memory(bank if cut % 2 else bank[0])))
    assert totals == [TOKENS * len(bank)] * CUTS


def test_without_the_protocol_tokens_go_missing(bank):
    def naive_total():
        stir(bank)
        time.sleep(0.005)
        total = sum(ray.get(control.send(each, lambda self: self.tokens)) for each in bank)
        capture_in_memory(bank)
        return total

    assert any(naive_total() != TOKENS * len(bank) for _ in range(CUTS))


def test_a_thread_of_the_driver_that_never_stops_sending_does_not_starve_the_save(bank, path):
    stop = threading.Event()

    def traffic():
        while not stop.is_set():
            ray.get(bank[0].receive.remote(0, 1))

    thread = threading.Thread(target=traffic)
    thread.start()
    try:
        totals = [tokens_in(capture_in_memory(bank)) for _ in range(10)]
    finally:
        stop.set()
        thread.join()
    assert totals == [TOKENS * len(bank)] * 10


def delay_reports(_):
    """Each report is half a second old when it leaves."""

    def late(status=agent.status):
        report = status()
        time.sleep(0.5)
        return report

    agent.status = late


def test_every_cut_holds_every_token_with_an_outside_caller_and_with_slow_replies():
    accounts = [kind.remote(seed) for seed, kind in enumerate((Serial, Threaded, Async))]
    bank = [*accounts, Serial.remote(ACCOUNTS)]
    ray.get([account.meet.remote(accounts, bank[-1]) for account in accounts])
    totals = []
    with polling(lambda: ray.get([account.receive.remote(0, 1) for account in accounts]), 0.02):
        for cut in range(8):
            if cut == 6:
                ray.get([control.send(account, delay_reports) for account in bank])
            stir(bank)
            totals.append(tokens_in(capture_in_memory(bank if cut % 2 or cut > 5 else bank[0])))
    for account in bank:
        ray.kill(account)
    assert totals == [TOKENS * len(bank)] * 8


def test_endless_traffic_is_named_at_the_deadline(path):
    account = Serial.remote(0)
    ray.get(account.meet.remote([account], None))
    account.receive.remote(0, 10**9)
    with pytest.raises(snapshot.BusyError, match=r"\['ring'\] +Serial .*(receive|new calls)"):
        snapshot.save({"ring": account}, path, timeout=1)
    assert gcs.actor_state(actor_handles.actor_id(account)) == "ALIVE"
    ray.kill(account)

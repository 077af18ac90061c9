"""Stock `TCPStore` clients on the relay, beside the stock server."""

import random
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import pytest
import torch.distributed as dist

from tests.support.marks import slow, slow_on
from tests.support.torchrun import runs_in
from tests.support.waiting import wait_until

LONG, BRIEF = timedelta(seconds=60), timedelta(milliseconds=15)
KEYS = ["a", "a/b", "/a//", "", "é\n\x1b[2J'; --", b"\xff\xfe"]
COUNTERS, QUEUES = ["n", "m"], ["q", "a"]
VALUES = [b"", b"1", b"x", b"\0\xff", b"v" * 300_000]


class Member(subprocess.Popen):
    def __init__(self, server, run):
        command = [
            sys.executable,
            Path(__file__).with_name("relay_process.py"),
            server.address,
            run,
        ]
        pipe = subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def join(self):
        print(file=self.stdin, flush=True)
        return int(self.stdout.readline())


@pytest.fixture
def members():
    with ExitStack() as stack:
        yield lambda server, run="run": stack.enter_context(Member(server, run))


def client(port):
    return dist.TCPStore("127.0.0.1", port, timeout=LONG)


def draw(dice):
    """A call that returns at once, or times out if what it waits for is missing."""
    key, some = dice.choice(KEYS), dice.sample(KEYS + COUNTERS + QUEUES[:1], dice.randint(1, 3))
    value, other = dice.choices(VALUES, [4, 4, 4, 4, 1], k=2)
    queue, counter, by = dice.choice(QUEUES), dice.choice(COUNTERS), dice.randint(-3, 2**40)
    texts = [each for each in some if each not in COUNTERS]

    def patience(store, keys):
        return LONG if store.check(keys) else BRIEF

    return dice.choice(
        [
            lambda s: s.set(key, value),
            lambda s: s.multi_set(texts, [value, other, value][: len(texts)]),
            lambda s: s.append(key, value[:9]),
            lambda s: s.compare_set(key, value, other),
            lambda s: s.add(counter, by),
            lambda s: s.delete_key(some[0]),
            lambda s: s.check(some),
            lambda s: s.check([key]) and s.get(key),
            lambda s: s.check(some) and s.multi_get(some),
            lambda s: s.wait(some, patience(s, some)),
            lambda s: s.num_keys(),
            lambda s: s.check([KEYS[-1]]) or sorted(s.list_keys()),
            lambda s: s.queue_push(queue, value),
            lambda s: s.queue_pop(queue, block=False),
            lambda s: s.queue_len(queue) and s.queue_pop(queue),
            lambda s: s.barrier(counter, -(2**50), LONG),
            lambda s: s.barrier(counter, 2**62, BRIEF),
        ]
    )


def outcome(call, store):
    try:
        return call(store)
    except dist.DistNetworkError:
        raise
    except (dist.DistError, UnicodeDecodeError) as error:  # The second, from quoting a key.
        return type(error)


@pytest.mark.usefixtures("confined")
@slow_on("postgres")
@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
def test_random_calls_get_the_stock_stores_answers_through_a_kill(servers, journal, members, seed):
    server = servers("coordinator", journal).start()
    stock = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False, timeout=LONG)
    ours, theirs = client(members(server).join()), client(stock.port)
    for store in (ours, theirs):
        store.delete_key("init/")
    dice = random.Random(seed)
    for number in range(500):
        if number == 250:
            server.launch()
        call = draw(dice)
        assert outcome(call, ours) == outcome(call, theirs), (number, call.__code__.co_firstlineno)


@pytest.mark.slow
def test_each_add_and_item_counts_once_through_kills(servers, sqlite_journal, members):
    server = servers("coordinator", sqlite_journal).start()
    port, count = members(server).join(), 150

    def work(index):
        store, tickets = client(port), []
        for number in range(count):
            store.queue_push("items", f"{index}.{number}")
            store.append("trail", ".")
            tickets.append((store.add("tickets", 1), store.queue_pop("items")))
        store.barrier("end", 3, LONG)
        return tickets

    watcher = client(port)
    with ThreadPoolExecutor() as pool:
        results = pool.map(work, range(3))
        for reached in (30, 200):
            wait_until(lambda reached=reached: watcher.add("tickets", 0) >= reached)
            server.start()
        tickets, items = zip(*(pair for result in results for pair in result), strict=True)
    assert sorted(tickets) == list(range(1, 3 * count + 1))
    assert len(set(items)) == len(watcher.get("trail")) == 3 * count


def test_rounds_and_runs_have_stores_of_their_own(servers, sqlite_journal, members):
    server = servers("coordinator", sqlite_journal).start()
    member = members(server)
    first = member.join()
    straggler, other_run = client(first), client(members(server, "other").join())
    straggler.set("address", "old")
    assert straggler.get("address") == b"old"
    assert not other_run.check(["address"])
    current = client(member.join())
    assert not current.check(["address"])
    for store in (straggler, client(first)):
        with pytest.raises(dist.DistNetworkError):
            store.add("late", 1)
    assert not current.check(["late"])
    assert set(runs_in(sqlite_journal)) == {"run", "other"}


def test_a_bad_request_ends_only_its_own_connection(servers, sqlite_journal, members):
    port = (member := members(servers("coordinator", sqlite_journal).start())).join()
    for sent, logged in [
        (b"GET / HTTP/1.1\r\n", "no TCPStore"),
        (b"\0\xce\xf7\x85\x3c\x63", "query 99"),
        (b"\0\xce\xf7\x85\x3c\1" + b"\xff" * 8, "bytes in one key"),
    ]:
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(sent)
            assert connection.recv(1) == b""
        assert logged in member.stderr.readline()
    assert client(port).add("n", 2) == 2

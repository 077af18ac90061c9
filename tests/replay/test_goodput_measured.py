"""Goodput of real trainers, with planted delays and kills, against what they timed themselves."""

import json
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from runtime.replay import Journal
from tests.replay import timed_trainer
from tests.support.data import DataCluster


@contextmanager
def two_ranks(folder, dispatcher):
    with ExitStack() as stack:
        ranks = []
        for rank, end in enumerate(socket.socketpair()):
            with end:
                command = [sys.executable, timed_trainer.__file__, folder, dispatcher]
                command += [str(rank), str(end.fileno())]
                started = subprocess.Popen(command, stdout=subprocess.PIPE, pass_fds=[end.fileno()])
            ranks.append(stack.enter_context(started))
            stack.callback(started.kill)
        yield ranks


def notes_until(rank, last_step):
    notes = {}
    for line in rank.stdout:
        at, what, step = json.loads(line)
        notes[what, step] = at
        if (what, step) == ("has", last_step):
            break
    return notes


def measure(folder, dispatcher, kills):
    """A step begins when both ranks have their batch, and ends when both ask for the next."""
    spent, furthest, stopped = Counter(), -1, time.time()
    for attempt, kill in enumerate([*kills, None]):
        with two_ranks(folder, dispatcher) as ranks:
            notes = [notes_until(rank, kill) for rank in ranks]
            ended = time.time() if kill else max(max(each.values()) for each in notes)
            if kill:
                ranks[1].kill()
                time.sleep(1)  # Planted: the time that a launcher takes to notice.
            else:
                assert [rank.wait() for rank in ranks] == [0, 0]
        times = {key: max(each[key] for each in notes) for key in notes[0].keys() & notes[1].keys()}
        steps = sorted(step for what, step in times if what == "has")
        spent["recovery" if attempt else "start_up"] += times["has", steps[0]] - stopped
        for step in steps:
            purpose = "repeated" if step <= furthest else "useful"
            spent[purpose] += times.get(("asks", step + 1), ended) - times["has", step]
            if step > steps[0]:
                spent["waiting_for_data"] += times["has", step] - times["asks", step]
        furthest, stopped = max(furthest, steps[-1]), ended
    return spent


@pytest.mark.slow
def test_each_share_is_within_five_points(servers, sqlite_journal, tmp_path):
    cluster = DataCluster(servers, sqlite_journal)
    spent = measure(tmp_path, cluster.dispatcher.address, kills=[30, 70])
    with Journal(sqlite_journal) as journal:
        (found,) = journal.goodput()
    measured = {purpose: seconds / spent.total() for purpose, seconds in spent.items()}
    assert found.shares == pytest.approx(measured, abs=0.05)
    assert [each.batches_repeated for each in found.interruptions] == pytest.approx([31, 31], abs=6)
    assert all(1 in each.ranks for each in found.interruptions)
    assert found.waited_for[0].rank == 1

"""A stream stays within its stated size however fast it is written, and survives a full disk.

To try the parameter server at another size, in a namespace with a tmpfs of your own at FOLDER:
python -m tests.eventstore.test_disk_bound SCENARIO FOLDER TABLE_MB ROWS_PER_STEP
"""

import asyncio
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from eventstore.errors import DiskFullError, OutageError
from eventstore.hosting.host import RECOVERY_PAUSE_SECONDS
from eventstore.hosting.ownership import IfOwned
from eventstore.journal import open_journal
from eventstore.machine import Decision, Machine
from eventstore.status import Code
from runtime.sessions import Session
from tests.eventstore.hosting import GatedStore, begin, hosting, note, refused, retrying, sql, until
from tests.eventstore.notebook import Written
from tests.eventstore.test_full_disk import fill_disk, mount_namespaces  # noqa: F401
from tests.support.commands import perdure
from tests.support.servers import server_maker

MB = 10**6
PAGES, PAGE_BYTES = 40, 250_000
STATE_BYTES = PAGES * PAGE_BYTES

# Like a table under sparse updates: each event replaces a small part of a large state.
SLATE = Machine(
    role="notebook",
    initial=dict,
    snapshot_part=Written,
    capture=lambda state: [state[page] for page in sorted(state)],
    restore=lambda parts: {part.page: part for part in parts},
)
SLATE.applies(Written)(lambda state, event: state.update({event.page: event}))


def rewrite(host, number):
    event = Written(page=str(number % PAGES), padding="x" * PAGE_BYTES)
    return host.execute(lambda state, _, now: Decision([event], None), None)


def bytes_in_rows(database):
    events = "SELECT sum(length(payload) + 150) FROM events"
    return sql(
        database, f"SELECT ({events}) + coalesce(sum(length(data)), 0) FROM snapshot_chunks"
    )[0][0]


class SlowStore(GatedStore):
    """Its snapshots are outrun by any writer. It notes its size before each is published."""

    def __init__(self, database, **options):
        super().__init__(database, **options)
        self.peaks, self.snapshot_failures = [], []
        self.go_on = threading.Event()
        self.go_on.set()

    def save_snapshot(self, head, parts):
        def slowly():
            for part in parts:
                time.sleep(0.005)
                yield part
            self.go_on.wait()
            self.peaks.append(bytes_in_rows(self.claim.database))
            if self.snapshot_failures and (failure := self.snapshot_failures.pop(0)):
                raise failure

        return super().save_snapshot(head, slowly())


@pytest.mark.parametrize(
    ("retain", "failures"),
    [
        (STATE_BYTES, []),
        pytest.param(6 * STATE_BYTES, [], marks=pytest.mark.slow),
        pytest.param(STATE_BYTES, [None] * 4 + [OutageError("away")] * 2, marks=pytest.mark.slow),
    ],
)
async def test_a_stream_stays_within_its_bound(database, reader, retain, failures):
    store = SlowStore(database, retain_bytes=retain)
    store.snapshot_failures += failures
    async with hosting(store, SLATE) as host:
        for number in range(7 * PAGES):
            await rewrite(host, number)
    assert max(store.peaks) <= max(retain, 4 * STATE_BYTES) + (8 << 20) + 2 * PAGE_BYTES
    assert reader.info().pruned_through > 0
    assert len(reader.snapshots()) >= 2
    assert not store.snapshot_failures


async def test_a_writer_waits_for_a_snapshot_and_a_stop_does_not(sqlite_journal):
    with open_journal(Path(sqlite_journal)) as database:
        store = SlowStore(database, retain_bytes=1)
        store.go_on.clear()
        async with hosting(store, SLATE) as host:
            writes = [await begin(rewrite(host, number)) for number in range(10)]
            await until(lambda: all(write.done() for write in writes))
            writes = [await begin(rewrite(host, number)) for number in range(20)]
            assert not (await asyncio.wait(writes, timeout=0.3))[0]
            stopping = await begin(host.stop())
            await asyncio.gather(*writes)
            store.go_on.set()
            await stopping


async def test_a_start_on_a_full_disk_fails_but_a_standbys_takeover_waits(database):
    store = GatedStore(database)
    store.failures += [DiskFullError("it")] * 2
    with pytest.raises(DiskFullError):
        async with hosting(store):
            pass
    store = GatedStore(database, if_owned=IfOwned.STAND_BY)
    store.failures += [DiskFullError("it")] * 2
    async with hosting(store):
        assert not store.failures


async def test_a_disk_too_full_to_prune_is_tried_at_the_usual_pace(database):
    def make_room(end):
        tries.append(time.monotonic())
        raise DiskFullError("it")

    store, tries = GatedStore(database), []
    store.make_room = make_room
    async with hosting(store) as host:
        store.failures += [DiskFullError("it")] * 2
        await refused(note(host, "lost"), Code.UNAVAILABLE)
        await until(lambda: len(tries) >= 2)
        assert tries[1] - tries[0] > RECOVERY_PAUSE_SECONDS / 2
        await retrying(lambda: note(host, "kept"))


class Training:
    """A real parameter server, whose journal has a small disk to itself."""

    def __init__(self, servers, disk, table_mb, rows_per_step):
        self.disk, self.journal = disk, disk / "journal.db"
        self.servers = servers
        self.retain = f"--retain={table_mb}MB"
        self.server = servers("worker", self.journal, "--job=ps")
        self.peak = 0
        self._expected = np.zeros((table_mb * MB // 256, 64), np.float32)
        self._rows_per_step, self._random = rows_per_step, np.random.default_rng(0)

    def start(self, *options):
        self.server.arguments += options
        self.server.start()
        self._session = Session(self.server.address, timeout=60)
        self._table = self._session.variable("table", shape=self._expected.shape)

    def write(self, tables):
        """Update rows until they add up to this many times the table."""
        for _ in range(int(tables * len(self._expected) / self._rows_per_step)):
            rows = self._random.choice(len(self._expected), self._rows_per_step, replace=False)
            self._table.scatter_add(rows, np.ones((len(rows), 64), np.float32))
            self._expected[rows] += 1
            self.peak = max(self.peak, shutil.disk_usage(self.disk).used)

    def check(self):
        assert np.array_equal(self._table.read(), self._expected)
        assert perdure("replay", "verify", self.journal).returncode == 0

    def has_said(self, words):
        return words in self.server.log.read_text()


def on_a_disk_sized_by_the_docs(training):
    training.start(training.retain)
    training.write(tables=5)
    training.check()
    assert not training.has_said("full")


def on_a_disk_that_is_too_small(training):
    training.start(training.retain)
    training.write(tables=2)
    training.check()
    assert training.has_said("keeps just one snapshot")


def while_something_else_fills_the_disk(training):
    training.start(training.retain)
    training.write(tables=1)
    fill_disk(training.disk)
    training.write(tables=1)
    training.check()


def restarted_on_a_full_disk(training):
    training.start()
    training.write(tables=1.5)
    training.server.kill()
    fill_disk(training.disk)
    training.start(training.retain)
    training.write(tables=1)
    training.check()


def compacted_on_a_full_disk(training, end="kill"):
    training.start()
    training.write(tables=1.5)
    getattr(training.server, end)()
    # It comes first, and has nothing of its own to free.
    training.servers("coordinator", training.journal, "--tasks=1").start().stop()
    fill_disk(training.disk)
    too_much = perdure("journal", "compact", training.journal)
    assert (too_much.returncode, "give a lower --retain" in too_much.stderr) == (1, True)
    done = perdure("journal", "compact", training.journal, training.retain, "--json")
    assert done.returncode == 0, done.stderr
    rows = {row["stream"]: row for row in map(json.loads, done.stdout.splitlines())}
    assert rows.keys() == {"coordinator", "worker/ps/0"}
    assert rows["worker/ps/0"]["events_pruned"] > 0
    training.server.start()
    training.check()


def stopped_and_compacted_on_a_full_disk(training):
    compacted_on_a_full_disk(training, end="stop")


def sized_by_the_docs(table_mb):
    return int(4 * table_mb * 1.05 + 35)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "disk_mb"),
    [
        (on_a_disk_sized_by_the_docs, sized_by_the_docs(20)),
        (on_a_disk_that_is_too_small, 85),
        (while_something_else_fills_the_disk, 250),
        (restarted_on_a_full_disk, 250),
        (compacted_on_a_full_disk, 250),
        (stopped_and_compacted_on_a_full_disk, 250),
    ],
)
def test_a_parameter_server(tmp_path, scenario, disk_mb):
    script = f'mount -t tmpfs -o size={disk_mb * MB} tmpfs "$0" && exec "$@"'
    run = [sys.executable, "-m", __name__, scenario.__name__, tmp_path, "20", "4000"]
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, tmp_path, *run],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr


if __name__ == "__main__":
    name, folder, *sizes = sys.argv[1:]
    with tempfile.TemporaryDirectory() as logs, server_maker(Path(logs)) as make:
        training = Training(make, Path(folder), *map(int, sizes))
        try:
            globals()[name](training)
        finally:
            print(training.server.log.read_text(), f"The peak was {training.peak / MB:.0f} MB.")

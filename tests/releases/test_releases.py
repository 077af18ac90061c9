import asyncio
import json
import lzma

import pytest
import sqlalchemy as sa

from eventstore.databases import base as databases
from eventstore.databases import upgrade
from eventstore.databases.location import parse_location
from eventstore.databases.schema import VERSION_TABLE
from eventstore.history.reader import StreamReader
from eventstore.history.verify import verify
from eventstore.hosting.host import Host
from eventstore.hosting.store import SqlStore
from eventstore.journal import list_streams, open_journal
from runtime.replay.roles import ROLES
from tests.releases import INTERFACE, JOURNAL, RECORDS, interface
from tests.support.commands import perdure


@pytest.fixture(params=sorted(RECORDS.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


def test_all_that_a_release_offered_is_still_offered(release):
    assert list(interface.breaks(interface.read(release / INTERFACE), interface.current())) == []


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4: None, []),
        (lambda a=0, b=1, *, d=3: None, []),
        (lambda a, *, b=1, d=3: None, ["f has lost b@1"]),
        (lambda a, b=1: None, ["f has lost d"]),
        (lambda a, b=1, *, d: None, ["f now requires d"]),
    ],
)
def test_a_break_is_told_from_an_addition(later, breaks):
    released = {"f": list(interface.parameters(lambda a, b=1, *, d=3: None))}
    assert list(interface.breaks(released, {"f": list(interface.parameters(later))})) == breaks
    assert list(interface.breaks(released, {})) == ["f is gone"]


def restore(release, journal, folder):
    """Put a release's rows in `journal`, in the tables of that release. Returns its events."""
    (folder / "released.db").write_bytes(lzma.decompress((release / JOURNAL).read_bytes()))
    engine, tables = sa.create_engine(f"sqlite:///{folder}/released.db"), sa.MetaData()
    with engine.connect() as source, pytest.MonkeyPatch.context() as patch:
        tables.reflect(source)
        rows = {n: source.execute(t.select()).mappings().all() for n, t in tables.tables.items()}
        for module in (upgrade, databases):
            patch.setattr(module, "REVISION", rows[VERSION_TABLE][0]["version_num"])
        with open_journal(parse_location(journal)) as database, database.writing() as target:
            for name in rows.keys() - {VERSION_TABLE}:
                target.execute(tables.tables[name].insert(), rows[name])
    engine.dispose()
    return sorted((row["stream"], row["position"], row["kind"]) for row in rows["events"])


async def start_and_stop(host):
    try:
        await host.start()
    finally:
        await host.stop()


def test_a_releases_journal_opens_whole_and_can_be_served(release, journal, tmp_path):
    written = restore(release, journal, tmp_path)
    assert perdure("journal", "upgrade", journal).returncode == 0
    log = map(json.loads, perdure("replay", "log", journal, "--json").stdout.splitlines())
    assert sorted((e["stream"], e["position"], e["kind"]) for e in log) == written

    with open_journal(parse_location(journal)) as database:
        streams = list_streams(database)
        assert {stream.role for stream in streams} == set(ROLES)
        for name, role, *_ in streams:
            machine, reader = ROLES[role].machine, StreamReader(database, name)
            end = reader.last_position()
            asyncio.run(start_and_stop(Host(machine, SqlStore(database, name, role))))
            # Its snapshot is the state that the release itself made of these events.
            verdict = verify(reader, machine)
            assert (verdict.damage, verdict.snapshots) == ([], 1)
            assert verdict.verified_through == end + 2

"""What docs/journal.md tells people to run does run."""

import re
from pathlib import Path
from zlib import crc32

from eventstore.errors import DiskFullError
from tests.eventstore.hosting import GatedStore, fill, hosting, note, retrying, sql

MANUAL = (Path(__file__).parents[2] / "docs" / "journal.md").read_text()


def example(language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    return code


async def test_each_query_finds_something(database):
    store = GatedStore(database, "worker/worker/0")
    async with hosting(store) as host:
        store.failures.append(DiskFullError("it"))
        await retrying(lambda: note(host, 0, page="train"))
    *queries, _ = example("sql").replace("session:", "page:").split(";")
    assert [len(sql(database, query)) for query in queries] == [4, 1, 1, 3]


async def test_the_checksum_is_as_described(database, reader):
    await fill(database, 0)
    first = next(reader.records(reader.start()))
    names = {**first._asdict(), "checksum": None, "crc32": crc32}
    names["identity"] = reader.info().identity
    exec(example("python"), names)
    assert names["checksum"] == first.checksum

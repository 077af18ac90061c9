"""A follower ends with the state that a cold start would have, for less work."""

import logging

import pytest

from eventstore.errors import DamageError
from eventstore.hosting import standby
from eventstore.hosting.standby import Follower
from tests.eventstore.hosting import GatedStore, fill, hosting, lines, note, sql
from tests.eventstore.notebook import NOTEBOOK


@pytest.fixture
def follower(reader, monkeypatch):
    monkeypatch.setattr(standby, "FOLLOW_SECONDS", 0)
    return Follower(reader, NOTEBOOK)


async def test_a_takeover_reads_only_what_it_has_not_followed(database, follower, caplog):
    async with hosting(database) as host:
        for line in range(30):
            await note(host, line)
            if line < 27:
                follower.keep_up()
    sql(database, "UPDATE events SET payload = :junk WHERE position < 28", junk=b"never read")
    with caplog.at_level(logging.INFO):
        assert follower.hand_over().state == lines(30)
    assert "replayed the last 4 events" in caplog.text


async def test_a_follower_that_pruning_outran_begins_again(database, reader, follower):
    async with hosting(GatedStore(database, retain_bytes=1), floor=1000) as host:
        follower.keep_up()
        for line in range(40):
            await note(host, line, padding=500)
            await host._snapshotter.finish()
    assert reader.info().pruned_through > 2
    follower.keep_up()
    assert follower.hand_over().state == lines(40)


@pytest.mark.parametrize("written_since", [0, 2, 9])
async def test_what_the_database_has_lost_is_forgotten(database, reader, follower, written_since):
    await fill(database, 10)
    follower.keep_up()
    sql(database, "DELETE FROM events WHERE position > 6")
    sql(database, "UPDATE streams SET reached = 6")
    async with hosting(database) as host:
        for _ in range(written_since):
            await note(host, "new")
    assert follower.hand_over().state == {"p": lines(5)["p"] + ["new"] * written_since}


async def test_damage_in_the_tail_is_not_skipped(database, follower):
    await fill(database, 3)
    follower.keep_up()
    await fill(database, 3)
    sql(database, "UPDATE events SET payload = :junk WHERE position = 8", junk=b"junk")
    with pytest.raises(DamageError, match="position 8"):
        follower.keep_up()

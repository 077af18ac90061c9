"""Searches, points and damage, through the public interface and on both databases."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
import sqlalchemy as sa

from eventstore.databases.schema import events
from runtime.graphs.state import staged_pieces
from runtime.replay import Journal, JournalError
from runtime.replay.roles.story_builder import MOST_MOMENTS
from runtime.wire import tensors
from runtime.wire.pb import graphs_journal_pb2 as graphs
from runtime.wire.pb import sessions_journal_pb2 as pb
from tests.replay.support import SECOND, damage, writing


def at(second):
    return datetime.fromtimestamp(second, UTC)


def positions(story):
    return [moment.event.position for moment in story.moments]


def test_a_story_finds_its_own_subject_whatever_that_holds(journal):
    handles = ["a", "A", "%", "_", "!", "\\", '"', "a\0b", "é", "'; --", "x" * 600, "x" * 601]
    with writing(journal) as writer:
        writer.create(*handles)
    with Journal(journal) as reader:
        for position, handle in enumerate(handles, 1):
            assert positions(reader.story(f"session:{handle}")) == [position]


def test_a_long_story_keeps_both_ends_and_counts_the_rest(journal):
    with writing(journal) as writer:
        life = [pb.SessionCreated(session=pb.Session(handle="s")), pb.SessionDeleted(handle="s")]
        writer.add(*life * 2000)
    with Journal(journal) as reader:
        story = reader.story("s")
    assert positions(story) == [*range(1, MOST_MOMENTS + 1), *range(4001 - MOST_MOMENTS, 4001)]
    assert sum(1 + moment.skipped for moment in story.moments) == 4000


@pytest.mark.parametrize("harm", [events.delete(), events.update().values(cause="forged")])
def test_damage_raises_unless_a_partial_answer_was_asked_for(journal, harm):
    with writing(journal) as writer:
        writer.create("s", "other")
        writer.add(pb.SessionDeleted(handle="s"), pb.LoggingSwitched())
    damage(journal, "w", 3, harm)
    with Journal(journal) as reader:
        for ask in (
            lambda: reader.story("s"),
            lambda: reader.state("w"),
            lambda: [*reader.events()],
        ):
            with pytest.raises(JournalError, match="damaged at position 3"):
                ask()
        assert (reader.audit()[0].rule, reader.audit()[0].position) == ("damage", 3)
    with Journal(journal, partial=True) as reader:
        assert positions(reader.story("s")) == [1]
        assert len(reader.state("w")["sessions"]) == len([*reader.events()]) == 2


HIDING = [{"subjects": "[]"}, {"kind": "LoggingSwitched"}, {"payload": b""}, {"time": 0}]


@pytest.mark.parametrize("change", HIDING, ids=lambda change: next(iter(change)))
@pytest.mark.parametrize("filler", [1, 9000])
def test_damage_cannot_hide_an_event_from_a_story(journal, change, filler):
    with writing(journal) as writer:
        writer.create("s")
        writer.add(*[pb.LoggingSwitched(enabled=True)] * filler, cause="é")
        writer.add(pb.SessionDeleted(handle="s"), pb.LoggingSwitched(), time=1)
    damage(journal, "w", filler + 2, events.update().values(**change))
    with Journal(journal) as reader, pytest.raises(JournalError, match=f"position {filler + 2}:"):
        reader.story("session:s")
    with Journal(journal, partial=True) as reader:
        assert positions(reader.story("session:s")) == [1]


@pytest.mark.parametrize("column", ["kind", "subjects"])
def test_nor_can_text_that_has_become_a_blob(sqlite_journal, column):
    with writing(sqlite_journal) as writer:
        writer.create("s")
        writer.add(pb.SessionDeleted(handle="s"), pb.LoggingSwitched())
    as_blob = sa.cast(events.c[column], sa.LargeBinary)
    damage(sqlite_journal, "w", 2, events.update().values({column: as_blob}))
    with Journal(sqlite_journal) as reader, pytest.raises(JournalError, match="position 2:"):
        reader.story("session:s")


def test_damage_is_named_where_it_hides_a_whole_subject(journal):
    with writing(journal) as writer:
        writer.create("a", "lost", "b")
    damage(journal, "w", 2, events.update().values(subjects="[]"))
    with Journal(journal) as reader, pytest.raises(JournalError, match="damaged at position 2"):
        reader.story("lost")


def test_sound_events_are_checked_without_being_read_one_by_one(journal, monkeypatch):
    with writing(journal) as writer:
        writer.create("\0é")
        writer.add(*[pb.LoggingSwitched()] * 9000, cause="é%")
        writer.create("s")
    monkeypatch.delattr("eventstore.history.reader.StreamReader._page")
    with Journal(journal) as reader:
        assert positions(reader.story("session:s")) == [9002]


def test_a_damaged_time_cannot_move_a_point(journal):
    with writing(journal) as writer:
        writer.create("a", time=10 * SECOND)
        writer.create("b", time=20 * SECOND)
        writer.snapshot()
        writer.create("c", time=30 * SECOND)
    damage(journal, "w", 2, events.update().values(time=0))
    with Journal(journal) as reader:
        for ask in (lambda: reader.state("w", at=at(15)), lambda: [*reader.events(since=at(15))]):
            with pytest.raises(JournalError, match="damaged at position 2"):
                ask()


def test_a_point_is_a_position_a_time_or_another_streams_event(journal):
    for stream, seconds in [("a", [10, 40, 20]), ("b", [5, 30, 50])]:
        with writing(journal, stream) as writer:
            for second in seconds:
                writer.create(f"{stream}{second}", time=second * SECOND)
    with Journal(journal) as reader:
        counts = [
            len(reader.state("a", at=point)["sessions"]) for point in (at(9), at(25), at(40), 2)
        ]
        assert counts == [0, 1, 3, 2]
        changes = reader.diff("b@2", "a@1")
    assert [(c.stream, c.path, c.before["handle"], c.after) for c in changes] == [
        ("b", "sessions[b30]", "b30", None)
    ]


def test_a_value_too_large_for_one_event_is_watched_and_read_too(sqlite_journal):
    value = np.zeros((3000, 500), np.float32)
    value[2900, 7] = np.nan
    write = graphs.Write(variable=graphs.VariableName(name="big", session="s"), staged=1, updates=4)
    tensors.encode_layout(value, write.value)
    with writing(sqlite_journal) as writer:
        writer.create("s")
        writer.add(*staged_pieces(1, memoryview(value.tobytes()), value.nbytes))
        writer.add(graphs.StepCommitted(writes=[write]))
        writer.snapshot()
        writer.add(pb.SessionDeleted(handle="s"))
    with Journal(sqlite_journal) as reader:
        turned, ended = reader.story("big").summary
        assert "turned NaN (row 2900) at w@4" in turned
        assert "went with its session at w@5" in ended
        assert reader.state("w", at=4)["variables"][0]["value"]["nan"] == 1
        np.testing.assert_array_equal(reader.variable("big", at=4), value)
        with pytest.raises(JournalError, match="no variable big at that point"):
            reader.variable("big")


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_brief_spell_of_nan_is_found_among_many_updates(journal, is_sparse):
    def update(number):
        value = np.full((1, 2), np.nan if number == 700 else number, np.float32)
        value = tensors.encode(value if number else np.zeros((50, 2), np.float32))
        write = graphs.Write(variable={"name": "w"}, value=value, updates=number)
        if number and is_sparse:
            tensors.encode(np.array([number % 50]), write.rows)
        return graphs.StepCommitted(writes=[write])

    with writing(journal) as writer:
        writer.add(*map(update, range(3000)))
    with Journal(journal) as reader:
        story = reader.story("variable:w")
    healed = 751 if is_sparse else 702
    assert "turned NaN (row 0) at w@701" in story.summary[0]
    assert f"became finite again at w@{healed}" in story.summary[1]
    assert "last written at w@3000, after 2,999 updates" in story.summary[2]
    assert {1, 2, 700, 701, healed, 3000} <= set(positions(story))
    assert len(story.moments) <= 9
    assert sum(1 + moment.skipped for moment in story.moments) == 3000


@pytest.mark.parametrize(
    ("odd", "told"),
    [
        ({"value": tensors.encode(np.float32([1, np.inf]))}, "this write is where it turned inf"),
        ({"value": tensors.encode(np.float64([np.nan]))}, "this write is where it turned NaN"),
        ({"updates": 0}, "its initialiser ran"),
    ],
)
def test_one_odd_write_is_found_among_steps_that_write_other_variables(sqlite_journal, odd, told):
    def step(number):
        ours = {"variable": {"name": "w"}, "value": tensors.encode(np.float32([1, 2]))}
        ours |= {"updates": number} | (odd if number == 2000 else {})
        count = {"variable": {"name": "n"}, "value": tensors.encode(np.int64([number, -1]))}
        return graphs.StepCommitted(writes=[count | {"updates": number}, ours])

    with writing(sqlite_journal) as writer:
        writer.add(*map(step, range(1, 4001)))
    with Journal(sqlite_journal) as reader:
        story = reader.story("variable:w")
    assert {m.event.position: m.because for m in story.moments}[2000].startswith(told)
    assert sum(1 + moment.skipped for moment in story.moments) == 4000


def row_update(number):
    write = graphs.Write(variable={"name": "w"}, updates=number)
    tensors.encode(np.ones((1, 2), np.float32), write.value)
    tensors.encode(np.array([number]), write.rows)
    return graphs.StepCommitted(writes=[write])


def table_with_nan(row):
    value = np.zeros((5000, 2), np.float32)
    value[row] = np.nan
    return graphs.StepCommitted(
        writes=[{"variable": {"name": "w"}, "value": tensors.encode(value)}]
    )


def test_a_small_write_is_seen_to_heal_what_a_large_one_spoiled(journal):
    with writing(journal) as writer:
        writer.add(table_with_nan(row=300), *map(row_update, range(1, 1000)))
    with Journal(journal) as reader:
        turned, healed, last = reader.story("variable:w").summary
    assert "turned NaN (row 300) at w@1 " in turned
    assert "became finite again at w@301 " in healed
    assert last.endswith("Its value is finite.")


def test_nan_from_pruned_history_is_not_taken_for_health(sqlite_journal):
    with writing(sqlite_journal, retain_bytes=1) as writer:
        for event in (table_with_nan(row=300), row_update(1), row_update(2)):
            writer.add(event)
            writer.snapshot()
    with Journal(sqlite_journal) as reader:
        earlier, last = reader.story("variable:w").summary
    assert earlier == "It had already turned NaN (row 300) by w@2, in history that was pruned."
    assert last.endswith("Its value is NaN.")


def test_a_lost_last_page_of_the_index_hides_no_event_before_it(sqlite_journal):
    with writing(sqlite_journal) as writer:
        writer.add(*[pb.LoggingSwitched()] * 3000)
    with closing(sqlite3.connect(sqlite_journal)) as database:
        (size,) = database.execute("PRAGMA page_size").fetchone()
        query = "SELECT rootpage FROM sqlite_master WHERE type = 'index' AND tbl_name = 'events'"
        (root,) = database.execute(query).fetchone()
    with open(sqlite_journal, "r+b") as file:
        file.seek((root - 1) * size + 8)  # Where an interior page names its last child.
        page = (int.from_bytes(file.read(4)) - 1) * size
        file.seek(page + 3)  # Where a page counts its entries.
        lost = int.from_bytes(file.read(2))
        file.seek(page)
        file.write(bytes(size))
    with Journal(sqlite_journal, partial=True) as reader:
        shown = len(list(reader.events()))
        assert 3000 - lost - 1 <= shown < 3000
        assert (reader.audit()[0].rule, reader.audit()[0].position) == ("damage", shown + 1)

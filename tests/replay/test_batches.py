"""`batch`, on logs packed by the loader's own code and reported at arbitrary moments."""

import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.data.dispatcher.state import MACHINE
from runtime.data.loader.batch_log import BatchLog
from runtime.data.pipeline.order import Taken
from runtime.replay import Journal, JournalError
from runtime.wire.pb import data_pb2 as data
from runtime.wire.pb import dispatcher_events_pb2 as pb
from tests.replay.support import writing


class Trainer:
    def __init__(self, writer, source=None):
        self.writer, self.log, self.reports = writer, BatchLog(), 0
        writer.add(
            pb.WorkerRegistered(info=data.WorkerInfo(worker="id", name="elsewhere")),
            pb.DatasetRegistered(definition=data.DatasetDef(dataset="d", source_map=source)),
            pb.JobOpened(job="j", world_size=1),
            pb.ReaderOpened(reader=1, info=data.ReaderInfo(job="j", dataset="d")),
            pb.IterationOpened(iteration=1, reader=1, job="j"),
            pb.TaskCreated(task=data.TaskDef(task=1, iteration=1, worker="id", dataset="d")),
        )

    def read(self, number, *indices):
        self.log.add(number, 0, Taken([None] * len(indices), list(indices), {1}), 0.0)

    def report(self):
        self.log.drain_into(sent := data.ReportRequest())
        self.reports += 1
        self.writer.add(
            pb.BatchesRead(
                reader=1, job="j", sequence=self.reports, logs=sent.logs, marks=sent.marks
            )
        )


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["batch"] * 4 + ["report", "rollback"]), min_size=8, max_size=30))
def test_each_attempt_at_a_step_has_exactly_its_batches(sqlite_journal, actions):
    """Steps take two batches, and a rollback goes one step back from wherever it is."""
    stream = uuid.uuid4().hex  # Examples share a journal, which takes longer to make than they do.
    steps, number, serials = {}, 0, []
    with writing(sqlite_journal, stream, MACHINE) as writer:
        trainer = Trainer(writer)
        for serial, action in enumerate([*actions, "report"]):
            if action == "batch":
                trainer.read(number, serial)
                number, serials = number + 1, [*serials, serial]
                if number % 2 == 0:
                    trainer.log.mark(number // 2, number)
                    steps.setdefault(number // 2, []).extend(serials)
                    serials = []
            elif action == "report":
                trainer.report()
            else:
                number, serials = max(0, number // 2 * 2 - 2), []
    with Journal(sqlite_journal) as journal:
        for step, expected in steps.items():
            found = journal.batches(step=step, stream=stream)
            assert [b.records[0].index for b in found] == expected


def test_a_step_is_found_in_every_job_that_marked_it(sqlite_journal):
    """An unnamed loader that resumes from a checkpoint is a new job."""
    with writing(sqlite_journal, machine=MACHINE) as writer:
        for reader, (job, steps) in enumerate({"z": [1, 2], "a": [2, 3]}.items(), 1):
            log, sent = BatchLog(), data.ReportRequest()
            for step in steps:
                log.add(step - 1, 0, Taken([None], [10 * reader + step], set()), 0.0)
                log.mark(step, step)
            log.drain_into(sent)
            info = data.ReaderInfo(job=job, key=reader)
            writer.add(
                pb.JobOpened(job=job, world_size=1),
                pb.ReaderOpened(reader=reader, info=info),
                pb.BatchesRead(
                    reader=reader, job=job, sequence=1, logs=sent.logs, marks=sent.marks
                ),
            )
    with Journal(sqlite_journal) as journal:
        found = [[(b.job, b.records[0].index) for b in journal.batches(step=n)] for n in (1, 2, 3)]
        assert found == [[("z", 11)], [("z", 12), ("a", 22)], [("a", 23)]]
        with pytest.raises(JournalError, match="step 4 was not recorded: the journal has jobs a"):
            journal.batches(step=4)


def test_a_line_is_exact_only_if_the_earlier_splits_of_its_file_were_counted(sqlite_journal):
    source = data.SourceMap(kind="lines", split_bytes=100)
    source.parts.add(name="a", first_index=0)
    source.parts.add(name="b", first_index=2 << 32)
    with writing(sqlite_journal, machine=MACHINE) as writer:
        trainer = Trainer(writer, source)
        trainer.read(0, *((split << 32) + 4 for split in range(5)))
        trainer.report()
        writer.add(
            pb.SplitsAssigned(iteration=1, run=1, task=1),
            pb.SplitsReceived(iteration=1, run=1, task=1, line_counts={2: 10}),
        )
    with Journal(sqlite_journal) as journal:
        (batch,) = journal.batches(0)
    assert batch.workers == ["elsewhere"]
    assert [(record.where, record.line) for record in batch.records] == [
        ("a, line 5", 5),
        ("a, line 5 after byte 100", None),
        ("b, line 5", 5),
        ("b, line 15", 15),
        ("b, line 5 after byte 200", None),
    ]


def test_a_batch_is_still_placed_when_the_start_of_its_job_was_pruned(sqlite_journal):
    source = data.SourceMap(kind="rows", parts=[{"name": "a"}, {"name": "b", "first_index": 10}])
    with writing(sqlite_journal, machine=MACHINE, retain_bytes=1) as writer:
        trainer = Trainer(writer, source)
        for number in range(3):
            trainer.read(number, 10 + number)
            trainer.report()
            writer.snapshot()
    with Journal(sqlite_journal) as journal:
        (batch,) = journal.batches(2)
        assert (batch.records[0].where, batch.workers) == ("b, row 2", ["elsewhere"])
        assert journal.story("job:j").ranks[0]["last_batch"] == 2
        for asked, problem in [
            ({"number": 0}, "has batches from 2 to 2 there. Any earlier ones were pruned"),
            ({"number": 3}, "one that is killed loses its last few"),
            ({"step": 0}, "marks one with loader.mark"),
            ({"number": 2, "rank": 1}, "has no rank 1. Its ranks are 0"),
            ({"number": 2, "job": "jj"}, "Did you mean job:j"),
        ]:
            with pytest.raises(JournalError, match=problem):
                journal.batches(**asked)

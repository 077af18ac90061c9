"""Tables, step step_records, snapshots, phases and pulls, with no server."""

import asyncio

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from eventstore.replica import Replica
from runtime.graphs import step_records
from runtime.graphs.execution.phases import FIRST_WAIT_SECONDS, SETTLED_WAIT_SECONDS, Phases
from runtime.graphs.state import PIECE_BYTES, staged_pieces
from runtime.graphs.transfer import rendezvous
from runtime.graphs.variables.tables import Name, Table
from runtime.sessions import Code
from runtime.wire import tensors
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.worker.state import MACHINE
from tests.sessions.support import PureWorker, fails


@given(st.lists(st.tuples(st.sets(st.integers(0, 5), min_size=1), st.booleans()), max_size=12))
def test_a_frozen_table_keeps_the_values_that_it_had(writes):
    table, frozen = Table(np.zeros((6, 2)), 0), []
    for number, (rows, freezes) in enumerate(writes, 1):
        if freezes:
            frozen.append((table.freeze(), table.whole(), table.array.tolist()))
        table.put(np.array(sorted(rows)), np.full((len(rows), 2), number))
    for view, read, expected in frozen:
        assert view.whole().tolist() == read.tolist() == expected
        assert view.span(2, 4).tolist() == expected[2:4]
        assert view.take(np.array([5, 0, 5])).tolist() == [expected[5], expected[0], expected[5]]


def test_a_snapshot_holds_the_state_of_its_moment_even_amid_staging():
    worker = PureWorker()
    values = np.arange(3 * PIECE_BYTES // 4, dtype=np.float32).reshape(-1, 8)
    pieces = list(staged_pieces(1, tensors.raw_bytes(values), values.nbytes))
    name = Name("table")
    whole = pb.Write(variable=name.proto(), staged=1)
    tensors.encode_layout(values, whole.value)

    def row(number):
        value = tensors.encode(np.full((1, 8), -1, np.float32))
        return pb.Write(variable=name.proto(), rows=tensors.encode(np.array([number])), value=value)

    def commit(write):
        return pb.StepCommitted(writes=[write], step=pb.StepRecord(step_id=1, graph="g"))

    events = [*pieces, commit(whole), commit(row(0)), commit(row(len(values) - 1)), commit(row(9))]
    captures = []
    for event in events:
        worker.records += worker.replica.extend([event], 1, 0, "")
        captures.append((worker.replica.head, worker.replica.capture()))
    for done, (head, parts) in enumerate(captures, 1 - len(events)):
        restored = Replica.restore(MACHINE, head, (part.SerializeToString() for part in parts))
        replayed = Replica.empty(MACHINE, "identity")
        replayed.replay(worker.records[: head.position])
        assert list(restored.capture()) == list(replayed.capture()), done
        restored.replay(worker.records[head.position :])
        assert list(restored.capture()) == list(worker.replica.capture())
    values[[0, 9, -1]] = -1
    assert np.array_equal(worker.state.graphs.variables[name].array, values)


def test_records_are_bounded_but_spare_open_partial_runs():
    table = step_records.StepRecords()
    for step in range(1, 3 * step_records.MAX_STEPS):
        table.put(pb.StepRecord(step_id=step, graph="g", request_id=step))
        table.trim(in_use={1})
    assert (len(list(table)), len(table.spent)) == (
        step_records.MAX_STEPS,
        step_records.MAX_SPENT_REQUESTS,
    )
    assert (1 in table, 2 in table, 2 * step_records.MAX_STEPS in table.spent) == (
        True,
        False,
        True,
    )


def test_a_task_that_was_only_slow_once_does_not_split_a_graph_for_good():
    phases = Phases(None)
    assert phases.patience({1}, set()) == FIRST_WAIT_SECONDS
    assert phases.learn([frozenset({1})], longest_wait=3) is None
    assert phases.patience({1}, set()) == 6
    assert phases.learn([], longest_wait=2) == []
    assert phases.patience({1}, set()) == SETTLED_WAIT_SECONDS


def test_a_known_phase_commits_as_soon_as_it_is_whole():
    phases = Phases(pb.PhasesFound(phases=[pb.Phase(writes=[1, 2])]))
    assert phases.patience({1, 2}, set()) == 0
    assert phases.patience({1}, set()) == phases.patience({1, 2, 3}, {1, 2}) == SETTLED_WAIT_SECONDS


def test_a_pull_gives_up_only_on_a_step_that_nothing_runs(monkeypatch):
    monkeypatch.setattr(rendezvous, "UNCLAIMED_SECONDS", 0.01)

    async def main():
        steps = rendezvous.Rendezvous()
        claimed, lost = (asyncio.create_task(steps.pull(n, "key", n)) for n in (1, 2))
        await asyncio.sleep(0)
        with steps.step(1).running(), fails(Code.DEADLINE_EXCEEDED, "nothing has run step 2"):
            await lost
        steps.step(1).send("key", np.array(5))
        assert await claimed == 5

    asyncio.run(main())

"""Large variables, and the limits on size as the manual states them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from runtime.sessions import Code, Graph, Session, large_reads, steps, variables
from tests.sessions.support import fails

MIB = 1 << 20


def peak_bytes(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


@pytest.mark.parametrize("options", [(), ("--save-variables-every", 0.1)], ids=["durable", "fast"])
def test_a_read_in_pieces_gives_one_value_through_writes_and_a_restart(
    servers, sqlite_journal, monkeypatch, options
):
    monkeypatch.setattr(variables, "_WHOLE_BYTES", 0)
    monkeypatch.setattr(large_reads, "PIECE_BYTES", 64)
    worker, value = (
        servers("worker", sqlite_journal, *options).start(),
        np.arange(30).reshape(10, 3),
    )
    with Session(worker.address) as session:
        table, fetch, between_pieces = session.variable("table", value), steps.PartialRun.run, []

        def fetch_and_disturb(*arguments):
            piece = fetch(*arguments)
            if between_pieces:
                between_pieces.pop(0)()
            return piece

        def add_to_every_row():
            table.scatter_add(range(10), np.ones_like(value))

        monkeypatch.setattr(steps.PartialRun, "run", fetch_and_disturb)
        between_pieces += [add_to_every_row]
        assert np.array_equal(table.read(), value)
        between_pieces += [add_to_every_row, lambda: (worker.stop(), worker.start())]
        assert np.array_equal(table.read(), value + 2)


@pytest.mark.slow
def test_a_variable_past_one_message_is_read_in_little_memory(servers, sqlite_journal):
    worker = servers("worker", sqlite_journal, "--retain", "100GB").start()
    with Session(worker.address, timeout=240) as session:
        table = session.variable("table", shape=(1100, MIB // 4))
        graph = Graph()
        with fails(Code.RESOURCE_EXHAUSTED, "the fetches would take 1,153,433,600 bytes"):
            session.run(graph.op("ReadVariableOp", graph.variable("table")))
        with fails(Code.RESOURCE_EXHAUSTED, "the feeds would take"):
            table.assign(np.broadcast_to(np.float32(1), table.shape))
        value = table.read()
        assert value.shape == table.shape
        assert not value.any()
        assert peak_bytes(worker.pid) < 600 * MIB


@pytest.mark.slow
def test_a_step_that_writes_may_fetch_up_to_256_mib(session):
    counter, graph = session.variable("counter", np.int64(0)), Graph()
    write = graph.op("AssignAddVariableOp", graph.variable("counter", np.int64), np.int64(1))

    def write_and_fetch(mib):
        return session.run([write, graph.op("Fill", np.array([mib * MIB]), np.uint8(1))])[1]

    assert len(write_and_fetch(255)) == 255 * MIB
    with fails(Code.RESOURCE_EXHAUSTED, "the limit is 268,435,456"):
        write_and_fetch(257)
    assert counter.read() == 1


@pytest.mark.parametrize("options", [(), ("--save-variables-every", 60)], ids=["durable", "fast"])
def test_a_cap_on_variables_refuses_only_growth(servers, sqlite_journal, options):
    worker = servers("worker", sqlite_journal, "--max-variable-bytes", 1000, *options).start()
    with Session(worker.address) as session:
        session.variable("first", np.zeros(100))
        with fails(Code.RESOURCE_EXHAUSTED, "1,600 bytes, and its --max-variable-bytes is 1,000"):
            session.variable("second", np.zeros(100))
    worker.stop()
    lower = servers("worker", sqlite_journal, "--max-variable-bytes", 10, *options).start()
    with Session(lower.address) as session:
        (first := session.variable("first", dtype=np.float64)).add(np.ones(100))
        assert first.read().sum() == 100


def test_the_cap_counts_variables_that_are_still_being_saved(servers, sqlite_journal):
    options = "--max-variable-bytes", 1000, "--save-variables-every", 60
    worker, graph = servers("worker", sqlite_journal, *options).start(), Graph()
    handles = [graph.variable(f"v{number}", np.float64) for number in range(16)]
    writes = [graph.op("AssignVariableOp", handle, np.zeros(100)) for handle in handles]
    with Session(worker.address) as session, ThreadPoolExecutor(len(writes)) as pool:
        errors = [each.exception() for each in [pool.submit(session.run, w) for w in writes]]
    assert [error.code for error in errors if error] == [Code.RESOURCE_EXHAUSTED] * 15


def test_a_read_in_pieces_has_the_shape_that_the_variable_has_now(session, monkeypatch):
    monkeypatch.setattr(variables, "_WHOLE_BYTES", 0)
    monkeypatch.setattr(large_reads, "PIECE_BYTES", 64)
    table, graph = session.variable("table", np.zeros((10, 3))), Graph()
    turned = np.arange(30.0).reshape(3, 10)
    session.run(graph.op("AssignVariableOp", graph.variable("table", np.float64), turned))
    assert np.array_equal(table.read(), turned)

"""Checkpoint files, and where a worker will put them. tests/peers compares them with stock's."""

import numpy as np
import pytest

from runtime.graphs.checkpoints import bundle
from runtime.graphs.checkpoints.slices import Part
from runtime.sessions import Code, Graph, Session
from tests.sessions.support import fails
from tests.support.commands import perdure, refusal

TABLE = np.arange(600.0).reshape(200, 3)


def test_any_slice_is_read_however_the_tensor_was_cut(tmp_path):
    for name, text, rows in (
        ("a", "200 3 0,70:-", TABLE[:70]),
        ("b", "200 3 70,130:-", TABLE[70:]),
    ):
        bundle.write(f"{tmp_path}/{name}", [bundle.Saved(b"t", rows, Part.parse(text))])
    with fails(Code.DATA_LOSS, "do not cover"):
        bundle.Checkpoint(f"{tmp_path}/a").read(b"t")
    bundle.merge([f"{tmp_path}/a", f"{tmp_path}/b"], f"{tmp_path}/all", type(tmp_path))
    checkpoint = bundle.Checkpoint(f"{tmp_path}/all")
    assert np.array_equal(checkpoint.read(b"t"), TABLE)
    assert np.array_equal(checkpoint.read(b"t", Part.parse("200 3 60,20:1,2")), TABLE[60:80, 1:])
    with fails(Code.INVALID_ARGUMENT, "not a shape and a slice"):
        Part.parse("200 3 190,20:-")


@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
def test_no_damaged_byte_gives_a_wrong_value(tmp_path, suffix):
    saved = {b"n": TABLE[:2], b"s": np.array([b"one", b"three"], object)}
    bundle.write(f"{tmp_path}/c", [bundle.Saved(*each) for each in saved.items()])
    whole, noticed = (path := tmp_path / f"c.{suffix}").read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            checkpoint = bundle.Checkpoint(f"{tmp_path}/c")
            assert all(np.array_equal(checkpoint.read(name), saved[name]) for name in saved)
        except bundle.StatusError as error:
            noticed += error.code is Code.DATA_LOSS
    assert noticed > len(whole) / 2  # The rest is padding.


def test_a_worker_opens_no_file_outside_its_folder(servers, sqlite_journal, tmp_path):
    inside, outside = tmp_path / "inside", tmp_path / "inside-not"
    inside.mkdir()
    outside.mkdir()
    (inside / "link").symlink_to(outside)
    (inside / "linked.index").symlink_to(outside / "target")
    server = servers("worker", sqlite_journal, "--checkpoint-dir", inside).start()
    with Session(server.address) as session:

        def save(prefix):
            session.run(Graph().op("SaveV2", str(prefix), ["t"], [""], TABLE))

        save(inside / "run/c")
        strays = outside / "c", inside, inside / "../c", inside / "link/c", inside / "linked", "c"
        for prefix in strays:
            with fails(Code.PERMISSION_DENIED, "experimental_io_device"):
                save(prefix)
        with fails(Code.PERMISSION_DENIED, "outside"):
            session.run(Graph().op("MergeV2Checkpoints", [f"{inside}/run/c"], f"{outside}/c"))
    assert np.array_equal(bundle.Checkpoint(f"{inside}/run/c").read(b"t"), TABLE)
    assert [*outside.iterdir(), *tmp_path.glob("*.data-*"), *tmp_path.glob("*.index")] == []


def test_variables_move_between_workers_by_way_of_a_checkpoint(servers, sqlite_journal, tmp_path):
    old, new = (servers("worker", sqlite_journal, "--task", task).start() for task in range(2))
    with Session(old.address) as session, Session(new.address) as other:
        session.variable("dense/kernel", TABLE)
        session.variable("step", 7)
        other.variable("step", 1)
        assert (
            "3 variables" in perdure("checkpoint", "export", sqlite_journal, tmp_path / "a").stdout
        )
        names = [b"dense/kernel", b"worker/worker/0:step", b"worker/worker/1:step"]
        assert bundle.Checkpoint(f"{tmp_path}/a").names() == names

        perdure("checkpoint", "export", sqlite_journal, tmp_path / "b", "--stream=worker/worker/0")
        importing = "checkpoint", "import", "--worker", new.address
        assert "set 2 variables" in perdure(*importing, tmp_path / "b").stdout
        assert other.variable("step", dtype=np.int32).read() == 7
        assert np.array_equal(other.variable("dense/kernel", dtype=np.float64).read(), TABLE)
    assert "no variables that match" in refusal(*importing, tmp_path / "b", "--only=x*")
    assert "Check the path" in refusal(*importing, tmp_path / "missing")

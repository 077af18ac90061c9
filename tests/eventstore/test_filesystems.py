"""Where a SQLite journal may be kept."""

import pytest

from eventstore.errors import JournalError
from eventstore.journal import list_streams, open_journal
from tests.support.mounts import mount


@pytest.mark.parametrize(
    "kind",
    [
        *("fuse", "virtiofs", "dvs", "pvfs2", "quobyte", "vboxsf", "orangefs"),
        *("fuse.quobyte", "fuse.grpcfuse", "fuse.mfs", "fuse.not-yet-invented"),
    ],
)
def test_sqlite_is_refused_where_another_machine_may_hold_the_file(tmp_path, monkeypatch, kind):
    mount(tmp_path, kind, monkeypatch)
    with pytest.raises(JournalError, match=rf"network filesystem \({kind}\)"):
        open_journal(tmp_path / "journal.db")
    assert not (tmp_path / "journal.db").exists()


@pytest.mark.parametrize("kind", ["overlay", "zfs", "tmpfs", "fuseblk", "fuse.fuse-overlayfs"])
def test_sqlite_is_accepted_on_a_local_disk(tmp_path, monkeypatch, kind):
    mount(tmp_path, kind, monkeypatch, others="c /an\fodd\u2028name nfs rw 0 0\n")
    with open_journal(tmp_path / "journal.db") as database:
        assert list_streams(database) == []

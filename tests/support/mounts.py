"""Making this process take a folder for another kind of filesystem."""

import tempfile

from eventstore.databases import filesystems


def mount(folder, kind, monkeypatch, others=""):
    table = folder.with_name(f"{folder.name}.mounts")
    table.write_text(f"a / ext4 rw 0 0\n{others}b {folder} {kind} rw 0 0\n")
    monkeypatch.setattr(filesystems, "MOUNT_TABLE", table)


def share_tmpdir(parent, monkeypatch):
    """Put TMPDIR on Lustre, as it is on many clusters' nodes."""
    (shared := parent / "shared").mkdir()
    mount(shared, "lustre", monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(shared))
    return shared

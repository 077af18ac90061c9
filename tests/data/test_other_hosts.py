"""Hosts unlike this one: TMPDIR is on a network filesystem, or Python lacks part of `os`."""

import os
import subprocess
import sys

import pytest

from eventstore.databases import filesystems
from runtime.data import Dataset, Loader
from runtime.processes import StartError

# In every process, servers too.
FAKE_MOUNTS = """
from pathlib import Path
from eventstore.databases import filesystems
filesystems.MOUNT_TABLE = Path(__file__).with_name("mounts")
"""
TRAINER = """
import os
from runtime.data import Dataset, Loader
with Loader(Dataset.range(3), batch_size=None, num_workers=1, timeout=60) as loader:
    print(list(loader), os.listdir(os.environ["TMPDIR"]))
"""


def test_a_loader_finds_its_journal_a_local_place(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    (tmp_path / "link").symlink_to(shared)
    (tmp_path / "mounts").write_text(f"a / ext4 rw 0 0\nb {shared} lustre rw 0 0\n")
    (tmp_path / "sitecustomize.py").write_text(FAKE_MOUNTS)
    env = {**os.environ, "TMPDIR": str(tmp_path / "link"), "PYTHONPATH": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", TRAINER], env=env, text=True)
    assert said == "[0, 1, 2] []\n"


def test_a_loader_needs_neither_memfd_create_nor_every_compression(tmp_path):
    lacking = "import os, sys\nvars(os).pop('memfd_create', 0)\nsys.modules['_lzma'] = None\n"
    (tmp_path / "sitecustomize.py").write_text(lacking)
    env = {**os.environ, "TMPDIR": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", TRAINER], env=env, text=True)
    assert said.startswith("[0, 1, 2] ")


def test_with_no_local_place_the_error_says_what_to_do(tmp_path, monkeypatch):
    (tmp_path / "mounts").write_text("a / 9p rw 0 0\n")
    monkeypatch.setattr(filesystems, "MOUNT_TABLE", tmp_path / "mounts")
    with pytest.raises(StartError, match=r"no local folder.*Set TMPDIR"):
        Loader(Dataset.range(3), batch_size=None).close()

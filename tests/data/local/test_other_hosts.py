"""Hosts unlike this one: TMPDIR is on a network filesystem, or Python lacks part of `os`."""

import os
import subprocess
import sys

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


def test_a_loader_writes_nothing_in_a_shared_temporary_folder(tmp_path):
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

"""The list of files is the one that the user meant, or the user is told why not."""

import glob
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.data import Dataset

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(*names):
    """Each file holds its own name."""
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


def read(files):
    return list(Dataset.text_lines(files))


@pytest.mark.parametrize("kind", [set, frozenset])
def test_a_set_is_sorted(kind):
    save(*(names := [f"{letter}.txt" for letter in "abcdefghijkl"]))
    assert read(kind([*names[:6], *map(Path, names[6:])])) == names


def test_what_has_an_order_of_its_own_keeps_it():
    save(*(names := ["b.txt", "c.txt", "a.txt"]))
    for files in (names, dict.fromkeys(names).keys(), (n for n in names), map(os.fsencode, names)):
        assert read(files) == names


@pytest.mark.parametrize("listing", [lambda: Path().glob("*"), Path().iterdir, os.scandir])
def test_the_order_of_a_folders_listing_gets_a_warning(listing):
    save(*"qwertyuiopasdfghjkl")
    with pytest.warns(UserWarning, match=r"differs between copies.*sorted"):
        read(listing())


@pytest.mark.parametrize(
    ("link", "pattern"),
    [
        ("b.txt", "*.txt"),
        ("b.txt", "b.txt"),
        ("one/b.txt", "**/*.txt"),
        ("two", "*/a.txt"),
        ("two", "two/*.txt"),
        ("two", "**/*.txt"),
        ("v1.2", "**"),
    ],
)
def test_a_dangling_link_is_refused(link, pattern):
    save("a.txt", "one/a.txt")
    os.symlink("/not-mounted", link)
    with pytest.raises(FileNotFoundError, match=f"{link}' is a link to '/not-mounted'"):
        Dataset.text_lines(pattern)


def test_a_dangling_link_that_holds_none_of_the_files_is_no_error():
    save("a.txt")
    os.symlink("/not-mounted", "notes.md")
    assert read("*.txt") == ["a.txt"]
    with pytest.warns(UserWarning, match=r"notes\.md"):
        assert read("**/*.txt") == ["a.txt"]


def test_a_folder_that_may_not_be_read_is_refused():
    save("open/a.txt", "closed/a.txt")
    os.chmod("closed", 0)
    program = """
from runtime.data import Dataset
for pattern in ("*/*.txt", "*/a.txt", "**/*.txt"):
    try:
        print(list(Dataset.text_lines(pattern)))
    except PermissionError as error:
        print(error)
"""
    ordinary = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    said = subprocess.check_output([*ordinary, sys.executable, "-c", program], text=True)
    os.chmod("closed", 0o700)
    assert ["/closed" in line and "Get access" in line for line in said.splitlines()] == [True] * 3


def test_a_pipe_is_refused_and_a_folder_is_remarked_on():
    save("a.txt", "b.txt/part-0")
    with pytest.warns(UserWarning, match=r"b\.txt' matches '\*\.txt', but is a folder"):
        assert read("*.txt") == ["a.txt"]
    os.mkfifo("c.txt")
    with pytest.raises(OSError, match=r"c\.txt' is a pipe"):
        Dataset.text_lines("*.txt")


@pytest.mark.parametrize(
    ("pattern", "meant", "other"),
    [
        ("run[1]/*.txt", "run[1]/a.txt", "run1/a.txt"),
        ("run[1]/**/*.txt", "run[1]/x/a.txt", "run1/x/a.txt"),
        ("*/run[1]/a.txt", "x/run[1]/a.txt", "x/run1/a.txt"),
        ("run[1]-*.txt", "run[1]-a.txt", "run1-a.txt"),
        ("why?/*.txt", "why?/a.txt", "whys/a.txt"),
        ("run[[]1]/*.txt", "run[1]/a.txt", "run1/a.txt"),
        ("run[12]/*.txt", "run1/a.txt", "run3/a.txt"),
    ],
)
def test_a_name_that_exists_is_not_a_pattern(pattern, meant, other):
    save(meant, other)
    assert read(pattern) == read(Path(pattern).absolute()) == [meant]


def test_a_file_named_like_the_glob_is_remarked_on():
    save("*.txt", "a.txt")
    with pytest.warns(UserWarning, match="not taken for a wildcard"):
        assert read("*.txt") == ["*.txt"]


def test_the_parent_of_a_link_is_that_of_its_target():
    save("a.txt", "far/a.txt", "far/inner/b.txt")
    os.symlink("far/inner", "link")
    assert read("link/../a.txt") == read("link/../*.txt") == ["far/a.txt"]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_file_with_two_paths_comes_once(link):
    np.save("a.npy", np.arange(3))
    link("a.npy", "b.npy")
    with pytest.warns(UserWarning, match=r"b\.npy' is the same file as '.*a\.npy'"):
        assert list(Dataset.npy("*.npy")) == [0, 1, 2]


def test_links_to_folders_double_nothing_and_end():
    save("data/v2/a.txt")
    for link, target in {"latest": "v2", "here": ".", "v2/up": ".."}.items():
        os.symlink(target, f"data/{link}")
    with pytest.warns(UserWarning, match="is the same file"):
        assert read("data/**/*.txt") == ["data/v2/a.txt"]


def test_a_copy_in_place_of_a_link_gives_the_dataset_that_the_first_release_read():
    save("a.txt")
    shutil.copy("a.txt", "b.txt")
    assert "2 files, 10 bytes, efa0682c47d4, cut at 1048576" in repr(Dataset.text_lines("*.txt"))


PARTS = ["*", "**", "?", "a", "[ab]", "[!a]*", "*.txt", ".*", ".", "b.txt", "nothing"]


@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=4))
def test_ordinary_globs_match_what_pythons_do(parts):
    save("b.txt", ".b.txt", "a/b.txt", "a/a/c", "a/.h/b.txt", ".h/a/b.txt", "b/a/b.txt")
    pattern = "/".join(parts)
    found = sorted({os.path.normpath(p) for p in glob.glob(pattern, recursive=True)})
    with warnings.catch_warnings(action="ignore"):
        try:
            lines = read(pattern)
        except (FileNotFoundError, IsADirectoryError):
            lines = []
    assert lines == list(filter(os.path.isfile, found))

"""Files as people save them."""

import gzip
import io
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runtime.data import DataError, Dataset
from runtime.data.sources import lines

TEXT = 'first\n\n  é ☃ "x"\nlast\n'
FORMS = {
    "plain": TEXT.encode(),
    "no final newline": TEXT.encode()[:-1],
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "UTF-32": TEXT.encode("utf-32"),
    "gzip": gzip.compress(TEXT.encode("utf-8-sig")),
    "joined gzip": gzip.compress(TEXT[:8].encode()) + gzip.compress(TEXT[8:].encode()),
}


@pytest.fixture
def save(tmp_path):
    def write(data, name="file.txt"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        return path

    return write


@pytest.mark.parametrize("split_bytes", [1, 7, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_text_gives_the_same_lines(save, form, split_bytes):
    dataset = Dataset.text_lines(save(FORMS[form]), split_bytes=split_bytes)
    assert list(dataset) == ["first", "", '  é ☃ "x"', "last"]


@given(st.text("ab\r\n\x0c\u2028é", max_size=40), st.integers(1, 12))
def test_splitting_a_file_anywhere_gives_the_lines_that_python_reads(save, text, split_bytes):
    expected = [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
    assert list(Dataset.text_lines(save(text.encode()), split_bytes=split_bytes)) == expected


def test_json_lines_skip_blank_lines_and_marks(save):
    path = save('\ufeff{"a": 1}\r\n\r\n  \n\ufeff[2]\n"three"'.encode())
    assert list(Dataset.json_lines(path, split_bytes=5)) == [{"a": 1}, [2], "three"]


@pytest.mark.parametrize(("name", "pack"), [("a.jsonl", bytes), ("a.jsonl.gz", gzip.compress)])
def test_a_bad_line_is_reported_by_file_and_line(save, name, pack):
    path = save(pack(b'{"n": 1}\r\n\n' * 50 + b'{"n": oops}\n'), name)
    with pytest.raises(DataError, match=rf"{name}', line 101: not valid JSON at column 7"):
        list(Dataset.json_lines(path, split_bytes=64))


def test_another_encoding_is_an_error_until_it_is_named(save):
    path = save("fine\ncafé\n".encode("cp1252"))
    with pytest.raises(DataError, match=r"line 2: byte 0xe9 is not valid utf-8.*encoding="):
        list(Dataset.text_lines(path))
    assert list(Dataset.text_lines(path, encoding="cp1252")) == ["fine", "café"]


def test_a_cut_gzip_file_is_an_error(save):
    path = save(gzip.compress(TEXT.encode() * 1000)[:-20], "a.gz")
    with pytest.raises(DataError, match=r"a\.gz.*cut short"):
        list(Dataset.text_lines(path))


def test_an_endless_line_is_refused(save, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 100)
    with pytest.raises(DataError, match="line 2: the line is longer"):
        list(Dataset.text_lines(save(b"short\n" + b"x" * 500)))


def test_globs_are_sorted_and_no_file_comes_twice(save, tmp_path):
    for name in ("b.txt", "a.txt", "sub/c.txt", "[odd].log"):
        save(name.encode(), name)
    save(b"", "empty.txt")
    patterns = [tmp_path / "[odd].log", tmp_path / "**/*.txt", tmp_path / "a.txt"]
    assert list(Dataset.text_lines(patterns)) == ["[odd].log", "a.txt", "b.txt", "sub/c.txt"]


def test_a_glob_with_no_match_is_named(save, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file matches '.*\*\.jsonl'"):
        Dataset.json_lines([save(b"1"), tmp_path / "*.jsonl"])
    with pytest.raises(IsADirectoryError, match="is a folder"):
        Dataset.text_lines(tmp_path)


@pytest.mark.parametrize("change", ["grown", "same size", "deleted"])
def test_a_file_that_changed_is_named(save, change):
    path = save(b"one\ntwo\n")
    dataset = Dataset.text_lines(path)
    if change == "deleted":
        path.unlink()
    else:
        save(b"one\nTWO\n" * (2 if change == "grown" else 1))
        os.utime(path, ns=(1, 1))
    with pytest.raises(DataError, match=r"file\.txt"):
        list(dataset)


def test_nothing_depends_on_where_files_are_mounted(save, tmp_path):
    for name in "abc":
        save("".join(f"{name}{n}\n" for n in range(50)).encode(), f"here/{name}.txt")
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    here, there = (
        Dataset.text_lines(tmp_path / folder / "*", split_bytes=64).shuffle(seed=1)
        for folder in ("here", "there")
    )
    assert (repr(here), list(here)) == (repr(there), list(there))


def test_npy_rows_run_on_from_file_to_file(tmp_path):
    rows = np.arange(30, dtype=np.float32).reshape(10, 3)
    np.save(tmp_path / "a.npy", rows[:4])
    np.save(tmp_path / "b.npy", rows[:0])
    np.save(tmp_path / "c.npy", np.asfortranarray(rows[4:]))
    dataset = Dataset.npy(tmp_path / "*.npy")
    assert np.array_equal(list(dataset), rows)
    assert sorted(row[0] for row in dataset.shuffle(seed=1)) == list(rows[:, 0])
    assert dataset.locate(5).endswith("c.npy', row 1")


@pytest.mark.parametrize("form", ["pickled", "archive", "scalar", "cut", "empty"])
def test_an_npy_file_without_plain_rows_is_refused(tmp_path, form):
    with (path := tmp_path / "a.npy").open("wb") as file:
        content = {"pickled": np.array([{}]), "scalar": np.float32(1)}.get(form, np.ones(100))
        (np.savez if form == "archive" else np.save)(file, content)
    if form in ("cut", "empty"):
        os.truncate(path, 200 if form == "cut" else 0)
    with pytest.raises(DataError, match=r"a\.npy"):
        Dataset.npy(path)


def test_no_line_of_a_file_that_changes_mid_split_is_delivered(save):
    lines = iter(Dataset.text_lines(path := save(b"old\n" * 100_000)))
    seen = {next(lines)}
    save(b"new\n" * 100_000)
    os.utime(path, ns=(1, 1))
    with pytest.raises(DataError, match="has changed"):
        seen.update(lines)
    assert seen == {"old"}

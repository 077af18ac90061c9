"""Compressed text is read, and what is not text is refused by name."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from runtime.data import DataError, Dataset
from runtime.data.sources import lines

TEXT = b"one\ntwo\n"
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
COMPRESSORS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)
COMPRESSORS["lz4"] = lambda data: pa.compress(data, "lz4", asbytes=True)


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def write_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.txt", TEXT)


def write_tar(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        (member := tarfile.TarInfo("a.txt")).size = len(TEXT)
        archive.addfile(member, io.BytesIO(TEXT))


NOT_TEXT = {
    "a zip archive.*Unpack": written(write_zip),
    "is a tar archive": written(write_tar),
    "holds a tar archive": gzip.compress(written(write_tar), mtime=0),
    "holds gzip data": bz2.compress(gzip.compress(TEXT, mtime=0)),
    "Parquet.*Dataset.parquet": b"PAR1\x15\x04\x15\x10" + TEXT + b"PAR1",
    "NumPy.*Dataset.npy": written(lambda file: np.save(file, np.arange(20))),
    "a pickle": pickle.dumps(["one", "two"]),
    "git lfs pull": b"version https://git-lfs.example/spec/v1\noid sha256:00\nsize 8\n",
    "no byte order mark, pass encoding=": TEXT.decode().encode("utf-16-le"),
    "which is not text": len(TEXT).to_bytes(8, "little") + TEXT,
}


@pytest.fixture
def save(tmp_path):
    def write(data, name="a.txt"):
        (path := tmp_path / name).write_bytes(data)
        return path

    return write


@pytest.mark.parametrize("name", ["a.{}", "a.txt", "a.gz", "a.XZ"])
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_text_is_read_whatever_its_name(save, suffix, name):
    pack, text = COMPRESSORS[suffix], '"é"\r\n\r\n2'.encode("utf-16")
    padding = bytes(0 if suffix in ("zst", "lz4") else 4)  # Which those formats do not allow.
    data = pack(text[:9]) + padding + pack(b"") + pack(text[9:]) + 2 * padding
    path = save(data, name.format(suffix))
    assert list(Dataset.text_lines(path, split_bytes=7)) == ['"é"', "", "2"]
    assert list(Dataset.json_lines(path)) == ["é", 2]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_file_is_one_split_whose_lines_have_their_numbers(save, suffix):
    numbers = np.random.default_rng(0).integers(2**60, size=20_000).tolist()
    path = save(COMPRESSORS[suffix]("\n".join(map(str, numbers)).encode()), f"a.{suffix}")
    dataset = Dataset.json_lines(path, split_bytes=1000)
    assert list(dataset) == numbers
    assert list(dataset.map_split(lambda split: [sum(1 for _ in split)])) == [20_000]
    assert dataset.locate(12_344).endswith("line 12345")


@pytest.mark.parametrize("damage", ["cut", "first stream", "second stream", "trailing text"])
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_damage_is_never_taken_for_the_end(save, suffix, damage):
    whole = COMPRESSORS[suffix](TEXT * 100)
    at = 4 if suffix in ("zst", "lz4") else 12  # These two have no checksum unless asked for one.
    broken = whole[:at] + bytes(255 - byte for byte in whole[at : at + 12]) + whole[at + 12 :]
    data = {
        "cut": whole[:-6],
        "first stream": broken,
        "second stream": whole + broken,
        "trailing text": whole + TEXT * 3,
    }[damage]
    with pytest.raises(DataError, match=rf"a\.{suffix}', line \d+: .* damaged or cut short"):
        list(Dataset.text_lines(save(data, f"a.{suffix}")))


@pytest.mark.parametrize("options", [{}, {"errors": "replace"}, {"encoding": "latin-1"}])
@pytest.mark.parametrize("said", NOT_TEXT)
def test_other_content_is_refused_by_name(save, said, options):
    for source in (Dataset.text_lines, Dataset.json_lines):
        with pytest.raises(DataError, match=rf"a\.txt' .*{said}"):
            next(iter(source(save(NOT_TEXT[said]), split_bytes=16, **options).shuffle(seed=1)))


@pytest.mark.parametrize("name", ["a.txt.gz", "a.bz2", "a.jsonl.zst", "a.PARQUET"])
def test_an_error_page_in_place_of_a_download_is_refused(save, name):
    with pytest.raises(DataError, match=r"is named as .*starts with b'<html>404.*Fetch"):
        list(Dataset.text_lines(save(b"<html>404</html>\n", name)))


def test_a_pipeline_that_the_first_release_pickled_reads_what_it_did(save):
    dataset = Dataset.text_lines(save(TEXT, "plain.gz"))
    del dataset._pipeline.source._checks_suffix  # All that its pickles lack.
    assert list(pickle.loads(pickle.dumps(dataset))) == ["one", "two"]


@pytest.mark.parametrize("line", ["BZh9 is a word", "PAR1", "PK", "ARROW1", "%PDF-1.4", "a\0b"])
def test_text_that_starts_like_something_else_is_text(save, line):
    assert list(Dataset.text_lines(save(f"{line}\nend".encode()))) == [line, "end"]


def test_wide_text_with_no_mark_is_read_once_it_is_named(save):
    path = save(TEXT.decode().encode("utf-16-be"))
    assert list(Dataset.text_lines(path, encoding="utf-16-be")) == ["one", "two"]


def test_states_are_tied_to_the_splits_that_they_count(save):
    """0.1.0 cut a large .xz file by its size, and a .gz file as we do."""
    for suffix, end in (("gz", "cut at 7)"), ("xz", "cut at 7 unless compressed)")):
        path = save(COMPRESSORS[suffix](TEXT), f"a.{suffix}")
        assert repr(Dataset.text_lines(path, split_bytes=7)).endswith(end)


@pytest.mark.parametrize("ending", ["", "\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_limit_on_a_line_counts_neither_its_ending_nor_a_mark(
    save, monkeypatch, encoding, ending
):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 100)
    for split_bytes in (1, 50, 1000):
        path = save(("x" * 100 + ending).encode(encoding))
        assert list(Dataset.text_lines(path, split_bytes=split_bytes)) == ["x" * 100]
        path = save(("x" * 101 + ending).encode(encoding))
        with pytest.raises(DataError, match="line 1: the line is longer"):
            list(Dataset.text_lines(path, split_bytes=split_bytes))


def test_no_split_takes_the_tail_of_a_long_line_for_a_line(save, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 100)
    dataset = Dataset.text_lines(save(b"x" * 250 + b"\nend\n"), split_bytes=120)
    seen = set()
    for seed in range(10):
        with pytest.raises(DataError, match="the line is longer"):
            seen.update(dataset.shuffle(seed=seed, interleave=1))
    assert seen == {"end"}


def test_a_line_of_exactly_64_mib_is_read(save):
    path = save(b"x" * (64 << 20) + b"\r\nend\n")
    assert [len(line) for line in Dataset.text_lines(path)] == [64 << 20, 3]
    path.unlink()

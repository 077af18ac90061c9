"""Making the files that both sides read."""

import io
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FILES = 8
_SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]


def documents(count: int, seed: int = 0) -> list[str]:
    """Of about 1 kB, unequal, and with words as unevenly common as a language's are."""
    random = np.random.default_rng(seed)
    words = ["".join(each) for each in np.random.default_rng(0).choice(_SYLLABLES, (8000, 3))]
    text = " ".join(words[rank % len(words)] for rank in random.zipf(1.2, 500_000).tolist())
    places = zip(
        random.integers(0, 3_000_000, count), random.integers(200, 1800, count), strict=True
    )
    return [text[start : start + length] for start, length in places]


def write_parquet(
    folder: Path, rows: int, *, files: int = FILES, row_group_size: int = 1000
) -> str:
    folder.mkdir()
    for number in range(files):
        table = pa.table({"text": documents(rows // files, number)})
        pq.write_table(table, folder / f"{number:05}.parquet", row_group_size=row_group_size)
    return f"{folder}/*.parquet"


def write_copies(folder: Path, count: int, suffix: str, data: bytes) -> str:
    folder.mkdir()
    for number in range(count):
        (folder / f"{number:05}.{suffix}").write_bytes(data)
    return f"{folder}/*.{suffix}"


def small_parquet() -> bytes:
    pq.write_table(pa.table({"text": documents(10)}), buffer := io.BytesIO())
    return buffer.getvalue()


def small_npy(rows: int) -> bytes:
    np.save(buffer := io.BytesIO(), np.zeros((rows, 16), np.float32))
    return buffer.getvalue()


def write_tar(folder: Path, samples: int) -> str:
    image = np.random.default_rng(0).bytes(100_000)
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for number in range(samples // FILES):
            for extension, data in (("jpg", image), ("cls", b"7")):
                (member := tarfile.TarInfo(f"{number:06}.{extension}")).size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return write_copies(folder, FILES, "tar", buffer.getvalue())

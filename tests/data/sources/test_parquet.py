import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from runtime.data import DataError, Dataset

INSTANT = 1_700_000_000_123_456_789
# A column as it is written, and as it arrives.
COLUMNS = {
    "ids": (pa.array([2**63 + 1, None], pa.uint64()), [2**63 + 1, None]),
    "text": (pa.array(["é", None], pa.large_string()), ["é", None]),
    "category": (pa.array(["a", None]).dictionary_encode(), ["a", None]),
    "price": (pa.array([Decimal("1.10"), None], pa.decimal128(30, 2)), [Decimal("1.10"), None]),
    "at": (
        pa.array([INSTANT, None], pa.timestamp("ns", "UTC")),
        [np.datetime64(INSTANT, "ns"), None],
    ),
    "day": (pa.array([datetime.date(1, 1, 1), None]), [np.datetime64("0001-01-01"), None]),
    "tokens": (pa.array([[1, 2], None], pa.list_(pa.int32())), [np.array([1, 2], np.int32), None]),
    "gaps": (pa.array([[1, None], []]), [[1, None], np.array([], np.int64)]),
    "nested": (pa.array([[[1.5], None], []]), [[np.array([1.5]), None], []]),
    "words": (pa.array([["a", None], []]), [["a", None], []]),
    "pairs": (
        pa.array([[("k", 1), ("k", None)], None], pa.map_(pa.string(), pa.int8())),
        [[("k", 1), ("k", None)], None],
    ),
    "fields": (pa.array([{"a": None, "b": b"\0"}, None]), [{"a": None, "b": b"\0"}, None]),
}


@pytest.fixture
def save(tmp_path):
    def write(columns, name="a.parquet", **options):
        pq.write_table(pa.table(columns), path := tmp_path / name, **options)
        return path

    return write


def test_every_kind_of_column_arrives_whole(save, cluster):
    dataset = Dataset.parquet(save({name: column for name, (column, _) in COLUMNS.items()}))
    expected = [{name: values[row] for name, (_, values) in COLUMNS.items()} for row in range(2)]
    assert repr(list(dataset)) == repr(expected)
    assert sorted(map(repr, dataset.shuffle(seed=1))) == sorted(map(repr, expected))
    with cluster.loader(dataset) as loader:
        assert repr(list(loader)) == repr(expected)


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in ("none", "gzip", "brotli", "zstd", "lz4")),
        {"data_page_version": "2.0", "use_dictionary": False, "write_page_checksum": True},
        {"version": "1.0", "store_schema": False},
    ],
)
def test_rows_are_counted_and_located_however_they_were_written(save, tmp_path, options):
    save({"n": range(250), "n.more": range(250)}, row_group_size=100, **options)
    save(
        {"n.more": pa.array([], pa.int64()), "n": pa.array([], pa.int64())}, "b.parquet", **options
    )
    dataset = Dataset.parquet(tmp_path / "*.parquet", columns=["n"])
    assert len(dataset) == len(dataset.shuffle(seed=1).map(str)) == 250
    assert list(dataset) == [{"n": n} for n in range(250)]
    assert dataset.locate((2 << 32) + 7).endswith("a.parquet', row 207")


def test_old_timestamps_outside_the_range_of_nanoseconds_are_right(save):
    times = pa.array([datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)])
    rows = Dataset.parquet(save({"at": times}, use_deprecated_int96_timestamps=True))
    assert [row["at"].item() for row in rows] == times.to_pylist()


def test_ranks_are_even_and_have_a_length(save, cluster):
    dataset = Dataset.parquet(save({"n": range(103)}, row_group_size=90)).shuffle(seed=1)
    seen = []
    for rank in range(3):
        with cluster.loader(dataset, 5, rank=rank, world_size=3, drop_last=True) as loader:
            seen += (batches := [batch["n"].tolist() for batch in loader])
            assert len(loader) == len(batches) == 6
    assert len({number for batch in seen for number in batch}) == 90


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (lambda data: data[:-20], "damaged or cut short"),
        (lambda data: b"", "is empty"),
        (lambda data: b'{"n": 1}\n' * 9, "is not a Parquet table.*Dataset.json_lines"),
    ],
)
def test_other_content_says_what_it_is(save, content, reason):
    (path := save({"n": range(9)})).write_bytes(content(path.read_bytes()))
    with pytest.raises(DataError, match=f"a.parquet' .*{reason}"):
        Dataset.parquet(path)


def test_a_damaged_page_is_named(save):
    path = save({"n": range(5000)}, write_page_checksum=True, compression="none")
    path.write_bytes((data := path.read_bytes())[:900] + b"damage" + data[906:])
    with pytest.raises(DataError, match=r"a\.parquet', row group 0 cannot be read"):
        list(Dataset.parquet(path))


@pytest.mark.parametrize(
    ("columns", "reason"),
    [(["txet"], "no column named 'txet'. Choose columns= from 'text'"), ("text", "must be a list")],
)
def test_wrong_columns_are_explained(save, columns, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        Dataset.parquet(save({"text": ["a"]}), columns=columns)


@pytest.mark.parametrize(
    ("package", "call", "extra"),
    [("pyarrow", "parquet(sys.executable)", "parquet"), ("s3fs", "tar('s3://b/*')", "s3")],
)
def test_a_missing_extra_is_named(package, call, extra):
    program = f"import sys; sys.modules[{package!r}] = None\n"
    program += f"from runtime.data import Dataset; Dataset.{call}"
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"pip install 'perdure[{extra}]'" in ran.stderr.splitlines()[-1]


@pytest.mark.parametrize("make", [pa.table, pa.record_batch])
def test_a_table_in_memory_is_not_read_by_its_columns(make):
    with pytest.raises(TypeError, match=r"gives its columns\. Pass \w+\.to_pylist"):
        Dataset.from_indexable(make({"x": [1, 2], "y": [3, 4]}))

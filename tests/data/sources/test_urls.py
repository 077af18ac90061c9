"""Sources on S3: their faults, and their credentials."""

import gzip
import io
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from runtime.data import DataError, Dataset, Loader, StateError, register
from tests.data.lanes.corpora import plain
from tests.data.sources.test_tar import archive
from tests.support.commands import perdure
from tests.support.data import DataCluster, take
from tests.support.s3 import KEY, SECRET, s3_proxy

NUMBERS = np.random.default_rng(0).integers(2**60, size=3000)
TEXT = "".join(f"{number}\n" for number in NUMBERS).encode()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


TABLE = pa.table({"n": NUMBERS, "unread": [os.urandom(1000) for _ in NUMBERS]})
FILES = {
    "jsonl": (TEXT, Dataset.json_lines, {"split_bytes": 20_000}),
    "jsonl.gz": (gzip.compress(TEXT), Dataset.json_lines, {}),
    "txt.zst": (pa.compress(TEXT, "zstd", asbytes=True), Dataset.text_lines, {}),
    "npy": (written(lambda file: np.save(file, NUMBERS[:40])), Dataset.npy, {}),
    "tar": (archive({f"{n}.txt": b"%d" % n for n in range(90)}), Dataset.tar, {}),
    "parquet": (
        written(lambda file: pq.write_table(TABLE, file, row_group_size=1000)),
        Dataset.parquet,
        {"columns": ["n"]},
    ),
}


@pytest.fixture(scope="module")
def server():
    with s3_proxy() as proxy:
        yield proxy


@pytest.fixture
def s3(server):
    server.faults.clear()
    server.requests.clear()
    return server


@pytest.mark.parametrize("suffix", FILES)
def test_objects_read_as_files_do_through_passing_faults(s3, tmp_path, suffix):
    data, source, options = FILES[suffix]
    for name in ("a", "b c+é"):
        (tmp_path / f"{name}.{suffix}").write_bytes(data)
        s3.put(f"same/{name}.{suffix}", data)
    s3.faults += ["503", "reset"]
    remote = source(f"s3://corpus/same/*.{suffix}", storage_options=s3.options, **options)
    s3.faults += ["cut", "reset", None, "503", "cut", "cut"]
    local = source(tmp_path / "*", **options)
    assert plain(list(remote.shuffle(seed=1))) == plain(list(local.shuffle(seed=1)))
    assert not s3.faults


def test_a_glob_matches_the_objects_that_it_would_as_files(s3, tmp_path):
    names = "run[1]/a0 run[1]/a7 run1/a0 run2/a0 run2/b[0] run2/b0 run2/.saved/a0 run2/.a0"
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
        s3.put(f"globs/{name}", name.encode())
    for pattern, expected in {
        "run[1]/*": "run[1]/a0 run[1]/a7",
        "run[1]/a[0-3]": "run[1]/a0",
        "run[12]/a*": "run1/a0 run2/a0",
        "run*/b[0]": "run2/b[0]",
        "run2/**/a*": "run2/a0",
        "run2/.s*/*": "run2/.saved/a0",
        "run2/.saved/*": "run2/.saved/a0",
    }.items():
        remote = Dataset.text_lines(f"s3://corpus/globs/{pattern}", storage_options=s3.options)
        assert list(remote) == list(Dataset.text_lines(tmp_path / pattern)) == expected.split()


def test_a_body_cut_short_is_taken_up_where_it_stopped(s3):
    dataset = Dataset.json_lines(s3.put("cut.jsonl", TEXT), storage_options=s3.options)
    s3.requests.clear()
    s3.faults.append("cut")
    assert list(dataset) == NUMBERS.tolist()
    starts = [0, len(TEXT) // 2]
    assert [r for _, r, _ in s3.requests] == [f"bytes={at}-{len(TEXT) - 1}" for at in starts]


def test_only_the_wanted_columns_are_fetched(s3):
    url = s3.put("wide.parquet", data := FILES["parquet"][0])
    assert len(list(Dataset.parquet(url, columns=["n"], storage_options=s3.options))) == 3000
    ranges = [map(int, r.removeprefix("bytes=").split("-")) for _, r, _ in s3.requests if r]
    assert sum(last - first for first, last in ranges) < len(data) / 4


def test_a_small_parquet_object_is_read_in_one_request(s3):
    data = written(lambda file: pq.write_table(TABLE.select(["n"]), file))
    dataset = Dataset.parquet(s3.put("small.parquet", data), storage_options=s3.options)
    s3.requests.clear()
    assert [row["n"] for row in dataset] == NUMBERS.tolist()
    assert [r for _, r, _ in s3.requests] == [f"bytes=0-{len(data) - 1}"]


@pytest.mark.parametrize(
    ("harm", "reason"),
    [
        (lambda s3: s3.put("harmed.jsonl", TEXT[::-1]), "has changed"),
        (lambda s3: s3.put("harmed.jsonl", b"1"), "has changed"),
        (lambda s3: s3.client.delete_object(Bucket="corpus", Key="harmed.jsonl"), "has gone"),
    ],
)
def test_an_object_that_changes_or_vanishes_is_named(s3, harm, reason):
    dataset = Dataset.json_lines(s3.put("harmed.jsonl", TEXT), storage_options=s3.options)
    harm(s3)
    with pytest.raises(DataError, match=f"s3://corpus/harmed.jsonl'.* {reason}"):
        list(dataset)


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("s3://corpus/nothing/*", "no object matches"),
        ("s3://nowhere/a.txt", "no object matches"),
        ("s3://corpus/folder", r"is a folder.*folder/\*"),
        (f"s3://{KEY}:{SECRET}@corpus/*", r"^'s3://\*\*\*corpus/\*' holds a credential"),
    ],
)
def test_a_wrong_url_is_explained(s3, url, reason):
    s3.put("folder/a.txt", b"")
    with pytest.raises((OSError, ValueError), match=reason):
        Dataset.text_lines(url, storage_options=s3.options)


def test_a_state_of_objects_that_were_replaced_is_refused(s3, cluster):
    def loader(text):
        return cluster.loader(Dataset.text_lines(s3.put("s.txt", text), storage_options=s3.options))

    with loader(b"1\n") as old, loader(b"2\n") as new, pytest.raises(StateError, match="etags"):
        new.load_state_dict(old.state_dict())


def test_keys_reach_a_restarted_worker_and_nothing_that_is_stored(s3, servers, tmp_path):
    cluster = DataCluster(servers, str(tmp_path / "journal.db"), workers=1)
    urls = [s3.put(f"secret/{name}.jsonl", TEXT) for name in "abc"]
    dataset = Dataset.json_lines(urls, split_bytes=5000, storage_options=s3.options)
    with cluster.loader(dataset, 1000, job="run", prefetch_bytes=1) as loader:
        batches = take(loader, 1)
        cluster.workers[0].kill()
        cluster.workers[0].start()
        batches += take(loader, 4)
        loader.commit()
        s3.client.delete_object(Bucket="corpus", Key="secret/c.jsonl")
        with pytest.raises(DataError, match="has gone") as caught:
            list(loader)
        said = json.dumps(loader.state_dict()) + str(caught.value) + repr(dataset)
    assert np.concatenate(batches).tolist() == (NUMBERS.tolist() * 2)[:5000]
    assert all(KEY in authorization for _, _, authorization in s3.requests)
    perdure("replay", "report", cluster.journal, "-o", tmp_path / "report.html")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"secret/a.jsonl" in stored
    for text in (KEY, SECRET):
        assert text.encode() not in stored + said.encode()


def test_workers_find_their_own_keys_and_one_in_a_closure_is_not_stored(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIA-from-the-environment")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret := f"another-{SECRET}")
    options = {"endpoint_url": s3.endpoint}
    datasets = [
        Dataset.json_lines(s3.put("own.jsonl", b"1\n"), storage_options=options),
        Dataset.range(1, 2).filter(lambda _: secret),
    ]
    for dataset in datasets:
        with Loader(dataset, batch_size=None, num_workers=1, journal=tmp_path / "a.db") as loader:
            assert list(loader) == [1]
    assert all("AKIA-from-the-environment" in each for _, _, each in s3.requests)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("a.db*") if path.is_file())
    assert secret.encode() not in stored
    with pytest.raises(DataError, match="a registered pipeline is journaled"):
        register(datasets[0], dispatcher="127.0.0.1:1")


def test_a_shards_name_loses_its_secrets():
    shards = [{"url": "https://host/a?X-Amz-Signature=f00d&n=1", "token": "hunter22"}]
    named = Dataset.from_shards(shards, iter).locate(0)
    assert named == "shard 0 (url='https://host/a?***&n=1', token=***), record 0"

import os
import signal

import datasets
import pytest

from runtime.data import Dataset, Loader
from tests.data.lanes.corpora import parquet_files


@pytest.fixture
def streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "SLEEP_TIME_ON_THREADS_SHUTDOWN", 0)
    parquet_files(tmp_path / "files", [30, 5, 20, 45])
    files = str(tmp_path / "files/*.parquet")
    return datasets.load_dataset("parquet", data_files=files, streaming=True, cache_dir=tmp_path)


def numbers(rows):
    return sorted(int(row["n"]) for row in rows)


def test_a_streaming_dataset_is_split_by_its_shards(streamed):
    dataset = Dataset.from_huggingface(streamed["train"].map(lambda row: {"n": -row["n"]}))
    assert "4 shards" in repr(dataset)
    seen = []
    for rank in range(2):
        place = {"rank": rank, "world_size": 2, "uneven": "allow", "num_workers": 1}
        with Loader(dataset.shuffle(seed=1), batch_size=None, **place) as loader:
            seen += loader
    assert numbers(seen) == list(range(-99, 1))


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.take(40),
        lambda d: d.skip(33),
        lambda d: d.shuffle(seed=1, buffer_size=9),
        lambda d: d.filter(lambda row: row["n"] % 3).with_format("torch"),
        lambda d: d.map(lambda row, place: {"n": 2 * place}, with_indices=True),
        lambda d: datasets.concatenate_datasets([d, d]),
        lambda d: datasets.interleave_datasets([d, d.skip(80)]),
    ],
)
def test_it_gives_the_rows_that_it_gives_by_itself(streamed, change):
    changed = change(streamed["train"])
    assert numbers(Dataset.from_huggingface(changed)) == numbers(changed)


def test_a_map_style_dataset_has_a_length_and_a_global_shuffle(tmp_path):
    datasets.Dataset.from_dict({"n": range(100)}).save_to_disk(tmp_path)
    dataset = Dataset.from_huggingface(datasets.load_from_disk(tmp_path)).shuffle(seed=1)
    with Loader(dataset, batch_size=10, num_workers=1) as loader:
        assert len(loader) == 10
        seen = [n for batch in loader for n in batch["n"].tolist()]
    assert seen == [row["n"] for row in dataset] != sorted(seen) == list(range(100))


def test_a_dict_of_splits_is_explained(streamed):
    with pytest.raises(TypeError, match=r"has the splits \['train'\]"):
        Dataset.from_huggingface(streamed)


def test_a_fork_that_is_killed_in_a_progress_bar_holds_up_nobody(tmp_path):
    bar = datasets.utils.tqdm
    bar.get_lock()  # As after any use of the library.

    def die_once(number):
        with bar.get_lock():
            if not (died := tmp_path / "died").exists():
                died.touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return number

    dataset = Dataset.range(8).map(die_once)
    with Loader(dataset, batch_size=8, num_workers=1, fork=True, timeout=60) as loader:
        assert [batch.tolist() for batch in loader] == [list(range(8))]

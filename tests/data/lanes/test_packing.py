import numpy as np
import pytest
import torch

from runtime.data import DataError, Dataset
from tests.data.lanes.corpora import plain, tokens
from tests.support.reading import Reader

DOCUMENTS = Dataset.range(600).shuffle(seed=1).map(tokens)


def test_documents_are_joined_and_cut():
    rows = Dataset.from_indexable([[5, 6, 7], [], [8, 9, 10, 11]]).pack(4, eos_id=1, pad_id=-1)
    assert plain(list(rows)) == [
        {"input_ids": [5, 6, 7, 1], "segment_ids": [1, 1, 1, 1], "positions": [0, 1, 2, 3]},
        {"input_ids": [1, 8, 9, 10], "segment_ids": [1, 2, 2, 2], "positions": [0, 0, 1, 2]},
        {"input_ids": [11, 1, -1, -1], "segment_ids": [1, 1, 0, 0], "positions": [0, 1, 0, 0]},
    ]


def test_every_sequence_of_a_dict_is_packed_alike():
    document = {
        "input_ids": np.array([5, 6], np.uint8),
        "labels": torch.tensor([-100, 6]),
        "attention_mask": [1, 1],
        "weights": np.array([0.0, 0.5], np.float32),
    }
    (row,) = Dataset.from_indexable([document]).pack(4, eos_id=50_256, pad_id=9)
    assert plain(row) == {
        "input_ids": [5, 6, 50_256, 9],
        "labels": [-100, 6, 50_256, -100],
        "attention_mask": [1, 1, 1, 0],
        "weights": [0.0, 0.5, 0.5, 0.0],
        "segment_ids": [1, 1, 1, 0],
        "positions": [0, 1, 2, 0],
    }
    assert (row["input_ids"].dtype, row["weights"].dtype) == (np.int64, np.float32)


@pytest.mark.parametrize(("mode", "most_padding"), [("cut", 0.01), ("best_fit", 0.03)])
def test_no_token_is_lost_or_doubled_and_each_row_names_its_documents(mode, most_padding):
    rows = (reader := Reader(DOCUMENTS.pack(24, mode=mode))).take()
    packed = np.stack([row["input_ids"] for row in rows])
    assert sorted(packed[packed > 0]) == sorted(token for each in DOCUMENTS for token in each)
    assert (packed == 0).mean() < most_padding
    for row, indices in zip(rows, reader.indices, strict=True):
        starts = row["input_ids"][(row["positions"] == 0) & (row["segment_ids"] > 0)]
        assert indices == (starts // 100 - 1).tolist()
        if mode == "best_fit":
            whole = [token for index in indices for token in tokens(index)]
            assert row["input_ids"][row["segment_ids"] > 0].tolist() == whole


@pytest.mark.parametrize(
    ("document", "options", "reason"),
    [
        ("some text", {}, "'input_ids' is a str"),
        ({"input_ids": [1], "id": 7}, {}, "'id' is a int"),
        (np.ones((1, 3), int), {}, r"of shape \(1, 3\)"),
        ([[1], [2, 3]], {}, "flat sequences of numbers"),
        ({"a": [1], "b": [1, 2]}, {}, "sequences of one length"),
        ({"positions": [1]}, {}, "has already"),
        ({"tokens": [1]}, {}, "the same keys in every document. record 1"),
        ([1] * 8, {"mode": "best_fit", "eos_id": 0}, "has 9 tokens, and best_fit cuts none"),
    ],
)
def test_what_cannot_be_packed_is_explained(document, options, reason):
    with pytest.raises(DataError, match=reason):
        list(Dataset.from_indexable([[1], document]).pack(8, **options))


@pytest.mark.parametrize(
    "step", [lambda d: d.filter(bool), lambda d: d.pack(4), lambda d: d.shuffle(seed=1)]
)
def test_a_step_that_cannot_follow_says_where_it_goes(step):
    with pytest.raises(TypeError, match="before it"):
        step(Dataset.range(4).map(tokens).pack(8))

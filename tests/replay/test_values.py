"""Fields of every type become JSON and text, whichever role's message holds them."""

import hashlib
import json
import pickle

import numpy as np
import pytest
from google.protobuf.struct_pb2 import Value
from google.protobuf.wrappers_pb2 import BytesValue

from eventstore.journal_pb2 import RequestAnswered
from runtime.replay.text import words
from runtime.replay.text.plain import plain
from runtime.tools.replay.tables import table
from runtime.wire import tensors
from runtime.wire.pb.core_pb2 import JobDef


def test_long_bytes_are_summarised():
    data = pickle.dumps(list(range(1000)))
    summary = plain(BytesValue(value=data))
    assert summary == {"value": {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}}
    assert words.fields(summary) == f"value=<{len(data):,} bytes>"


def test_zeros_are_shown_and_the_unset_side_of_a_choice_is_not():
    assert plain(RequestAnswered(reply=b"\x01")) == {
        "client": 0,
        "sequence": 0,
        "oldest_open": 0,
        "reply": {"bytes": 1, "hex": "01"},
    }


def test_enums_maps_and_numbers_that_json_lacks_come_out_as_valid_json():
    assert plain(Value(null_value=0)) == {"null_value": "NULL_VALUE"}
    assert json.dumps(plain(Value(number_value=float("nan")))) == '{"number_value": "nan"}'
    assert list(plain(JobDef(tasks={10: "b", 9: "a"}))["tasks"]) == ["9", "10"]


def test_text_says_how_much_it_left_out():
    assert words.brief(list(range(1000))) == "[0, 1, 2, 3, 4, 5, 6, 7, ...(992 more)]"
    assert words.brief("x" * 1000) == "x" * 200 + "...(1,000 characters)"


def test_columns_line_up_under_wide_characters():
    rows = [{"name": "学習", "count": 1}, {"name": "a", "count": 2}]
    assert list(table(rows)) == ["NAME  COUNT", "学習  1", "a     2"]


@pytest.mark.parametrize(
    ("array", "shown"),
    [
        (
            np.float32([[1, 2, np.nan], [-np.inf, 5, 6]]),
            "float32[2,3] from 1 to 6, 1 NaN, 1 infinite",
        ),
        (np.float64(np.nan), "float64[] = nan"),
        (np.arange(3_000_000), "int64[3000000] from 0 to 2999999"),
        (np.zeros((0, 3), bool), "bool[0,3]"),
        (np.array([b"\x1b[2J"], object), "string[1]"),
    ],
)
def test_a_tensor_is_summarised(array, shown):
    summary = plain(tensors.encode(np.asarray(array)))
    assert words.brief(summary) == f"<{shown}>"
    assert len(json.dumps(summary, allow_nan=False)) < 200

"""Fields of every type become JSON and text, whichever role's message holds them."""

import hashlib
import json
import pickle

from google.protobuf.struct_pb2 import Value
from google.protobuf.wrappers_pb2 import BytesValue

from eventstore.journal_pb2 import RequestAnswered
from runtime.tools.replay import text
from runtime.tools.replay.plain import plain
from runtime.wire.pb.core_pb2 import JobDef


def test_long_bytes_are_summarised():
    data = pickle.dumps(list(range(1000)))
    summary = plain(BytesValue(value=data))
    assert summary == {"value": {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}}
    assert text.fields(summary) == f"value=<{len(data):,} bytes>"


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
    assert text.brief(list(range(1000))) == "[0, 1, 2, 3, 4, 5, 6, 7, ...(992 more)]"
    assert text.brief("x" * 1000) == "x" * 200 + "...(1,000 characters)"


def test_columns_line_up_under_wide_characters():
    rows = [{"name": "学習", "count": 1}, {"name": "a", "count": 2}]
    assert list(text.table(rows)) == ["NAME  COUNT", "学習  1", "a     2"]

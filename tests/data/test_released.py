"""What release 0.1.0 left in journals and checkpoints."""

import base64
import json
import sys

import pytest

from runtime.data.encoding.programs import Packed, unpack
from runtime.data.pipeline.in_process import read_epoch
from runtime.wire.pb.data_pb2 import DatasetDef, Program
from tests.data.released import ELEMENTS_READ, RECORD, datasets, plain

RELEASED = json.loads(RECORD.read_text())
TOKEN = "a token of sixteen characters"


@pytest.fixture
def today(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return datasets()


@pytest.mark.parametrize("name", RELEASED["programs"])
def test_a_journaled_pipeline_gives_the_data_that_it_gave(today, name):
    saved = RELEASED["programs"][name]
    python = "{}.{}".format(*sys.version_info)
    program = Program(pickle=base64.b64decode(saved["pickle"]), python=python)
    definition = Packed(DatasetDef(program=program.SerializeToString()), False).signed(TOKEN)
    assert (
        plain(read_epoch(unpack(definition, TOKEN).producers[0].pipeline, 0)) == saved["elements"]
    )


@pytest.mark.slow
def test_a_state_resumes_with_the_data_that_followed_it(today, cluster):
    for name, state in RELEASED["states"].items():
        with cluster.loader(today[name]) as loader:
            loader.load_state_dict(state)
            assert plain(loader) == RELEASED["programs"][name]["elements"][ELEMENTS_READ:], name

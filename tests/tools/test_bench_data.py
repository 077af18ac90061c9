"""The data benchmarks at a small size. Their figures are checked for sense, never for speed."""

import json

import pytest

from tests.support.benchmarks import assert_judged
from tests.support.commands import perdure

STREAMING = "Hugging Face streaming"
PEERS = {
    "data --only host": [
        *["DataLoader"] * 10,
        *("a spawning DataLoader", "StatefulDataLoader", *["DataLoader"] * 3),
    ],
    "data --only corpora": [
        *(STREAMING, STREAMING, "ours with 20", "", STREAMING, "ours at 1%", "webdataset"),
        *("Grain", "Grain", "in order", "in order", "over 200", ""),
    ],
    "data --only service": [
        *["tf.data service"] * 4,
        *("DataLoader", "ours at 1%", *["ours at 10,000"] * 4),
    ],
    "data --ray": ["Ray Data", ""],
    "dispatcher": ["the stock dispatcher"] * 4 + ["ours after 0"],
}


@pytest.mark.slow
@pytest.mark.usefixtures("confined")
@pytest.mark.parametrize("name", PEERS)
def test_it_measures_every_row(name, tmp_path):
    result = perdure("bench", *name.split(), "--scale", 0.02, "--json", env={"HOME": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)["results"]
    assert [row["peer_name"] for row in rows] == PEERS[name]
    assert all(row["ours"] > 0 and row["peer"] > 0 for row in rows if row["peer_name"])
    assert_judged(rows)

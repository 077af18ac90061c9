"""The data benchmarks at a small size. Their figures are checked for sense, never for speed."""

import json

import pytest

from tests.support.benchmarks import assert_judged
from tests.support.commands import perdure

PEERS = {
    "data": ["tf.data service"] * 3 + ["DataLoader", "ours at 1%"] + ["ours at 10,000"] * 4,
    "dispatcher": ["the stock dispatcher"] * 4 + ["ours after 0"],
}


@pytest.mark.slow
@pytest.mark.usefixtures("confined")
@pytest.mark.parametrize("name", PEERS)
def test_it_measures_every_row(name):
    result = perdure("bench", name, "--scale", 0.02, "--json")
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)["results"]
    assert [row["peer_name"] for row in rows] == PEERS[name]
    assert all(row["ours"] > 0 and row["peer"] > 0 for row in rows)
    assert_judged(rows)

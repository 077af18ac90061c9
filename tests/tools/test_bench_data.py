"""`perdure bench data` at a small size. Its figures are checked for sense, never for speed."""

import json

from tests.support.commands import perdure


def test_it_measures_every_row():
    result = perdure("bench", "data", "--scale", 0.02, "--json", timeout=280)
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)["results"]
    peers = ["tf.data service"] * 3 + ["DataLoader", "ours at 1%"] + ["ours at 10,000"] * 4
    assert [row["peer_name"] for row in rows] == peers
    assert all(row["ours"] > 0 and row["peer"] > 0 for row in rows)

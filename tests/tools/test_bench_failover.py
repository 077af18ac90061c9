import json

import pytest

from tests.support.benchmarks import assert_judged
from tests.support.commands import perdure


@pytest.mark.slow
def test_every_measurement_runs_and_no_worker_is_lost(tmp_path):
    arguments = "--journal", tmp_path, "--scale", 0.01, "--json"
    result = perdure("bench", "failover", *arguments)
    assert result.returncode == 0, result.stderr
    *timed, losses = json.loads(result.stdout)["results"]
    assert [r["name"].split()[0] for r in timed] == [*["SIGKILL"] * 3, "silent", "dispatcher's"]
    assert all(r["ours"] > 0 for r in timed)
    assert_judged([*timed, losses])
    assert losses["ours"] == 0
    assert list(tmp_path.iterdir()) == []

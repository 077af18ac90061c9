import json

import pytest

from tests.support.benchmarks import assert_judged
from tests.support.commands import perdure


@pytest.mark.slow
def test_every_measurement_runs_and_has_a_target():
    result = perdure("bench", "replay", "--events", 3000, "--rounds", 1, "--json")
    assert result.returncode == 0, result.stderr
    results = json.loads(result.stdout)["results"]
    assert {r["name"].split()[0].rstrip(",") for r in results} == {
        "log",
        "audit",
        "verify",
        "state",
        "story",
        "goodput",
        "batch_of",
    }
    assert all(r["ours"] > 0 for r in results)
    assert_judged(results)

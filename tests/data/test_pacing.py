"""When a trainer that waits should get more room to fetch ahead."""

import pytest

from runtime.data.loader.fetching.pacing import Budget, Pacing


@pytest.mark.parametrize(
    ("size", "seconds", "is_cramped"),
    [(3_200_000, 0.002, True), (3_200_000, 0.2, False), (3200, 0.0001, False)],
    ids=["large and quick", "slow to compute", "tiny"],
)
def test_only_runs_that_the_budget_keeps_brief_ask_for_more(size, seconds, is_cramped):
    pacing = Pacing(Budget(256 << 20))
    pacing.measure(splits=1, elements=32, size=size, seconds=seconds)
    assert pacing.cramps_runs(parallelism=2, strands=1) == is_cramped

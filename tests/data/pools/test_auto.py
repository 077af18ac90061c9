import sys
import time

import pytest

from runtime.data import Dataset, Loader, RayWorkers
from runtime.data.loader import heartbeats
from runtime.data.pools import decide
from tests.support.commands import perdure


def slow_at_first(number):
    time.sleep(0.01 * (number < 600))
    return number


def test_a_loaders_own_workers_follow_the_trainer(sqlite_journal, monkeypatch):
    monkeypatch.setattr(decide, "_WINDOW_SECONDS", 0.4)
    monkeypatch.setattr(decide, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(heartbeats, "_BEAT_SECONDS", 5)  # Both decisions may fall between two.
    dataset = Dataset.range(10**9, split_size=4).map(slow_at_first)
    with Loader(dataset, batch_size=4, num_workers="auto", journal=sqlite_journal) as loader:
        pool, sizes, seen = loader._cursor.connection._workers._pool, [1], []
        pool.scaling = pool.scaling._replace(most=2)
        for batch in loader:
            seen += batch.tolist()
            time.sleep(0.02 * (seen[-1] >= 600))  # A step that takes longer than its data.
            sizes += [len(pool.workers)] * (len(pool.workers) != sizes[-1])
            if len(sizes) == 3:
                seen += next(iter(loader)).tolist()
                break
    assert sizes == [1, 2, 1]
    assert seen == list(range(len(seen)))
    story = perdure("replay", "story", sqlite_journal, "pool:auto").stdout
    assert "went from 1 to 2 workers, since trainers waited" in story
    assert "went from 2 to 1 worker, since there was work for" in story
    assert "data-worker/auto/1 was stopped by its pool" in story


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: {"num_workers": "many"}, "num_workers"),
        (lambda: {"workers": 4}, "use num_workers="),
        (lambda: {"workers": RayWorkers(min=0)}, "min"),
        (lambda: {"workers": RayWorkers(min=3, max=2)}, "max"),
        (lambda: {"workers": RayWorkers(max_restarts=0)}, "sets max_restarts="),
        (lambda: {"workers": RayWorkers(), "fork": True}, "Leave out workers="),
        (lambda: {"workers": RayWorkers(), "dispatcher": "127.0.0.1:1"}, "data-worker --ray"),
    ],
)
def test_options_that_do_not_fit_are_explained(make, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        Loader(Dataset.range(4), batch_size=1, **make())


def test_a_missing_ray_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'perdure\[ray\]'"):
        Loader(Dataset.range(4), batch_size=1, workers=RayWorkers())

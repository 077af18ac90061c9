"""How many workers a pool should have. It is a pure function of what its loaders have measured.

A trainer that waits for a share `w` of its time would use `1 / (1 - w)` times the work that it
gets. So the pool can go to the right size in a step or two, and need not feel its way there.
"""

import math
from typing import NamedTuple

PATIENCE_SECONDS = 30.0  # Of having more workers than are needed, before any leaves.
_MOST_PATIENCE = 128
_WINDOW_SECONDS, _SMOOTHING_SECONDS = 2.0, 6.0
_NOTICEABLE_WAIT, _MOST_WAIT = 0.02, 0.75
# Shares of their time that workers compute. The gap between the first two keeps a pool still.
_LOAD_AFTER_GROWING, _LOAD_AFTER_SHRINKING = 0.8, 0.7
_SATURATED = 0.6  # Below this a trainer waits for something else, and more workers would not help.


class Use(NamedTuple):
    """Seconds. Those of trainers and of workers are summed over them."""

    elapsed: float = 0.0
    trainers: float = 0.0
    waited: float = 0.0
    computed: float = 0.0

    def plus(self, other: "Use") -> "Use":
        return Use(*map(sum, zip(self, other, strict=True)))


class Scaling(NamedTuple):
    least: int
    most: int
    size: int
    reason: str = "it started"
    serving: int = 0  # Through all of `window`.
    window: Use = Use()
    calm: Use = Use()  # Since it was last short of workers, or was last reviewed.
    load: float = 0.0  # Busy workers, smoothed, since they work in bursts.
    peak: float = 0.0  # Of that, while calm.
    patience: int = 1  # In `PATIENCE_SECONDS`.
    since_shrinking: float = math.inf


def rescale(before: Scaling, use: Use, serving: int, others: int = 0) -> Scaling:
    """`serving` of the pool's workers have started. `others` serve its loaders too."""
    now = before._replace(since_shrinking=before.since_shrinking + use.elapsed)
    if serving != now.serving:
        return now._replace(serving=serving, window=Use())
    if (window := now.window.plus(use)).elapsed < _WINDOW_SECONDS:
        return now._replace(window=window)
    now, workers = now._replace(window=Use()), serving + others
    busy = min(window.computed / window.elapsed, workers)
    waiting = min(window.waited / window.trainers, 1) if window.trainers else 0.0
    if waiting > _NOTICEABLE_WAIT and busy >= _SATURATED * workers > 0:
        wanted = math.ceil(busy / (1 - min(waiting, _MOST_WAIT)) / _LOAD_AFTER_GROWING)
        why = f"trainers waited {waiting:.0%} of the time, with workers {busy / workers:.0%} busy"
        return _grown(now._replace(calm=Use(), peak=0.0), wanted - others, why)
    load = now.load + (busy - now.load) * min(window.elapsed / _SMOOTHING_SECONDS, 1)
    calm, peak = now.calm.plus(window), max(now.peak, load)
    if calm.elapsed < now.patience * PATIENCE_SECONDS:
        return now._replace(calm=calm, load=load, peak=peak)
    now = now._replace(calm=Use(), load=load, peak=0.0)
    # While trainers wait for something else, a fuller pool would seem to be the cause.
    is_waiting = calm.waited > _NOTICEABLE_WAIT * calm.trainers
    wanted = math.ceil(peak / (0.9 * _SATURATED if is_waiting else _LOAD_AFTER_SHRINKING))
    if (size := max(wanted - others, now.least)) >= now.size:
        return now
    why = f"there was work for at most {peak:.1f} workers in the last {calm.elapsed:.0f} s"
    return now._replace(size=size, reason=why, since_shrinking=0.0)


def _grown(now: Scaling, wanted: int, why: str) -> Scaling:
    if now.serving < now.size or (size := min(wanted, now.most)) <= now.size:
        return now
    patience = now.patience
    if now.since_shrinking < 4 * patience * PATIENCE_SECONDS:  # It was only a pause.
        patience = min(2 * patience, _MOST_PATIENCE)
    return now._replace(size=size, reason=why, patience=patience, since_shrinking=math.inf)

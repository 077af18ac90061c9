"""`perdure bench recovery`: a `Job` that loses ranks, beside torchrun's restarts and plain DDP."""

import itertools
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random

from ..free_ports import free_addresses
from ..trainers.recipe import Recipe
from ..trainers.running import OURS, STOCK, Log, Node
from .results import Result, interleaved_medians, progress
from .storage import scratch_folder

RANKS = 3
STEP_SECONDS = 0.1
KILL_EVERY_SECONDS = 15.0
PEER_CHECKPOINT_STEPS = 50
_WARM_UP_STEPS = 10


def measure_all(parts: Sequence[str], kills: int, seconds: float) -> Iterator[Result]:
    for part, megabytes, target in (("small", 0, 0.1), ("large", 200, 0.5)):
        if part in parts:
            progress(f"killing ranks that have a {part} state")
            ours, peer = (_pause(is_ours, megabytes, kills) for is_ours in (True, False))
            name = "SIGKILL to the next step" + f", {megabytes} MB of state" * bool(megabytes)
            yield Result(name, "ms", 1000 * ours, 1000 * peer, "a torchrun restart", at_most=target)
    if "calm" in parts:
        progress("timing calm steps")
        turns = (lambda mine=mine: _rate(mine, seconds / 20) for mine in (True, False))
        ours, peer = interleaved_medians(3, *turns)
        yield Result("steps in calm", "/s", ours, peer, "plain DDP", at_least=0.97)
    if "storm" in parts:
        progress(f"killing a rank every {KILL_EVERY_SECONDS:g} s")
        calm, name = seconds * _rate(False, seconds / 5), f"useful steps in {seconds:g} s of kills"
        yield Result(name, "steps", _storm(True, seconds), calm, "calm plain DDP", at_least=0.95)
        yield Result(
            name, "steps", _storm(False, seconds), calm, "calm plain DDP", setting="torchrun"
        )


@contextmanager
def _running(is_ours: bool, megabytes: int = 0, *, saves: bool = True) -> Iterator[Log]:
    with scratch_folder() as folder:
        recipe = Recipe(
            str(folder),
            steps=10**9,
            loop="job" if is_ours else "peer",
            checkpoint_steps=PEER_CHECKPOINT_STEPS if saves and not is_ours else None,
            pause=STEP_SECONDS,
            extra_megabytes=megabytes,
        )
        stock = *STOCK, "--max-restarts=1000", "--rdzv-backend=c10d", "--local-addr=127.0.0.1"
        flags = (
            [*OURS, "--spares=1"]
            if is_ours
            else [*stock, f"--rdzv-endpoint={free_addresses(1)[0]}"]
        )
        # With the store that it shares by default, torchrun's restarts fail.
        unshared = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "TMPDIR": str(folder)}
        with Node([*flags, f"--nproc-per-node={RANKS}"], recipe, **unshared) as node:
            (log := Log(recipe)).nodes.append(node)
            log.wait_for_step(RANKS, _WARM_UP_STEPS)
            if is_ours:
                log.wait_for(node.has_warm_spare, "a spare")
            yield log


def _pause(is_ours: bool, megabytes: int, kills: int) -> float:
    random, pauses = Random(0), []
    with _running(is_ours, megabytes) as log:
        if megabytes and not is_ours:  # So that it has a state to load too.
            log.wait_for_step(RANKS, PEER_CHECKPOINT_STEPS + 1)
        for number in range(kills):
            if is_ours:
                log.wait_for(log.nodes[0].has_warm_spare, "a spare")
            time.sleep(random.uniform(STEP_SECONDS, 2 * STEP_SECONDS))
            pauses.append(log.pause_after_killing(number % RANKS))
            log.wait_for_step(RANKS, since=time.time())
    return statistics.median(pauses)


def _rate(is_ours: bool, seconds: float) -> float:
    with _running(is_ours, saves=False) as log:
        first = log.latest[0]
        time.sleep(seconds)
        log.wait_for_step(RANKS, first["step"] + 1)
        return float(
            (log.latest[0]["step"] - first["step"]) / (log.latest[0]["time"] - first["time"])
        )


def _storm(is_ours: bool, seconds: float) -> int:
    """A step is useful if the job has it at the end."""
    with _running(is_ours) as log:
        first, began = log.latest[0]["step"], log.latest[0]["time"]
        for number in itertools.count():
            if (due := (number + 0.5) * KILL_EVERY_SECONDS) >= seconds:
                break
            time.sleep(max(0, began + due - time.time()))
            log.pause_after_killing(number % RANKS)
        time.sleep(max(0, began + seconds - time.time()))
        log.read()
        in_time = [row for row in log.steps if row["time"] <= began + seconds]
        return int(in_time[-1]["step"] - first)

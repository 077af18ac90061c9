"""`perdure bench recovery`: a `Job` that loses ranks, beside torchrun's restarts and plain DDP."""

import functools
import itertools
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.util import find_spec
from random import Random
from typing import Any

from ..children import python_child
from ..free_ports import free_addresses
from ..trainers.recipe import REPLICA_VARIABLE, Recipe
from ..trainers.running import OURS, STOCK, Log, Node
from .results import Result, interleaved_medians, progress
from .storage import scratch_folder

RANKS = 3
STEP_SECONDS = 0.1
KILL_EVERY_SECONDS = 15.0
PEER_CHECKPOINT_STEPS = 50
_WARM_UP_STEPS = 10
# By default it would wait 5 s for each dead rank.
_LIGHTHOUSE = """
import sys
from torchft.coordination import LighthouseServer
server = LighthouseServer(sys.argv[1], 2, join_timeout_ms=1000, heartbeat_timeout_ms=500)
print("serving", flush=True)
sys.stdin.read()
"""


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
        result = functools.partial(Result, name, "steps", peer=calm, peer_name="calm plain DDP")
        yield result(_kept(_storm(_running(True), seconds)), at_least=0.95)
        yield result(_kept(_storm(_running(False), seconds)), setting="torchrun")
        if find_spec("torchft"):
            shares = len(_storm(_running_torchft(), seconds))
            note = "a step that lacks a rank counts for the ranks that it has"
            yield result(shares / RANKS, setting="torchft", note=note)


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


@contextmanager
def _running_torchft() -> Iterator[Log]:
    with scratch_folder() as folder, ExitStack() as stack:
        recipe = Recipe(str(folder), steps=10**9, loop="torchft", pause=STEP_SECONDS)
        own, *stores = free_addresses(1 + RANKS)
        program, failure = ("-c", _LIGHTHOUSE, str(own)), "torchft's lighthouse did not start"
        stack.enter_context(python_child(*program, failure=failure, stderr=subprocess.DEVNULL))
        log, shared = Log(recipe), {"TORCHFT_LIGHTHOUSE": f"http://{own}", "TMPDIR": str(folder)}
        for rank, (host, port) in enumerate(stores):
            flags = *STOCK, "--max-restarts=1000", f"--master-addr={host}", f"--master-port={port}"
            node = Node(flags, recipe, **shared, **{REPLICA_VARIABLE: str(rank)})
            log.nodes.append(stack.enter_context(node))
        log.wait_for_step(RANKS, _WARM_UP_STEPS)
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


def _storm(running: AbstractContextManager[Log], seconds: float) -> list[dict[str, Any]]:
    """Each rank's steps, for so long."""
    with running as log:
        began = log.latest[0]["time"]
        for number in itertools.count():
            if (due := (number + 0.5) * KILL_EVERY_SECONDS) >= seconds:
                break
            time.sleep(max(0, began + due - time.time()))
            log.pause_after_killing(number % RANKS)
        time.sleep(max(0, began + seconds - time.time()))
        log.read()
        return [row for row in log.steps if began <= row["time"] <= began + seconds]


def _kept(steps: Sequence[dict[str, Any]]) -> int:
    """A step is useful if the job has it at the end."""
    return int(steps[-1]["step"] - steps[0]["step"])

"""A round of faults against a `Job` on two nodes, whose weights must be those of plain DDP."""

import itertools
import logging
import os
import secrets
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from runtime.processes import ServerProcess, journal_setting
from runtime.wire.calls import GET_STATUS
from runtime.wire.client.dialing import PLAINTEXT
from runtime.wire.client.peer import Peer

from ..demo.checks import Check
from ..trainers.recipe import Recipe
from ..trainers.running import OURS, Log, Node, StalledError, calm_weights, send
from .schedule import dealt
from .storage import Storage

log = logging.getLogger(__name__)

_NODE_SIZES = (2, 1)
_RANKS = sum(_NODE_SIZES)
_SILENCE_SECONDS = 4.0  # For a trainer, and for a node.
_CHECKPOINT_STEPS = 25
_STEPS_OF_NOTICE = 40
_PROGRESS_EVERY = 10
_POINTS = (
    *("before the forward pass", "before the backward pass"),
    *("before the optimizer", "after the optimizer", "between steps"),
)


class TrainerRound:
    def __init__(self, storage: Storage, seed: int, count: int) -> None:
        self.struck: list[str] = []
        self._storage, self._random, self._count = storage, Random(seed), count
        self._run = f"crashtest-{secrets.token_hex(3)}"
        self.stream = f"crashtest/{self._run}/coordinator"
        self._recipe = Recipe(
            str(storage.folder / "trainers"),
            steps=10**9,
            checkpoint_steps=_CHECKPOINT_STEPS,
            pause=0.03,
            timeout=_SILENCE_SECONDS,
        )
        self._folder, self._log = Path(self._recipe.folder), Log(self._recipe)
        self._resources = ExitStack()
        self._coordinator = ServerProcess(
            ["coordinator", f"--stream={self.stream}", f"--node-timeout={_SILENCE_SECONDS}"],
            env=journal_setting(storage.location),
            log=storage.folder / "coordinator.a.log",
        )
        self._nodes: dict[int, Node] = {}

    def run(self, on_progress: Callable[[int], None]) -> Iterator[Check]:
        doing = "the start"
        try:
            with self._resources:
                self._resources.enter_context(self._coordinator).start()
                self._start(*range(len(_NODE_SIZES)))
                self._log.wait_for_step(_RANKS)
                deck = [kind for kind in KINDS for _ in range(kind.share)]
                for kind in itertools.islice(dealt(deck, self._random), self._count):
                    self.struck.append(kind.name)
                    doing = f"fault {len(self.struck)} ({kind.name})"
                    log.info("%s begins", doing)
                    self._suffer(kind)
                    if len(self.struck) % _PROGRESS_EVERY == 0:
                        on_progress(len(self.struck))
                doing = "the end"
                self._log.end_in(_STEPS_OF_NOTICE)
            yield from self._compare()
        except StalledError as error:
            yield Check(False, f"{doing}: {error}")

    def _suffer(self, kind: "Kind") -> None:
        for node in self._nodes.values():
            self._log.wait_for(node.has_warm_spare, "a spare")
        time.sleep(self._random.uniform(0, 0.05))
        self._log.read()
        step, before, seen = self._log.furthest, self._pids(), len(self._log.steps)
        struck = kind.strike(self)
        self._log.wait_for_step(_RANKS, step + 3, time.time())
        if len(struck) == _RANKS:
            return
        if lost := set(before) - set(struck) - set(self._pids()):
            raise StalledError(f"process {min(lost)} was not struck, and yet was not kept")
        if (earliest := min(row["step"] for row in self._log.steps[seen:])) < step:
            raise StalledError(f"it went back from step {step} to step {earliest}")

    def _compare(self) -> Iterator[Check]:
        steps = self._log.ends[0]["steps"]
        ours, calm = self._log.weights, calm_weights(self._recipe, _RANKS, steps)
        verdict = "are" if ours == calm else f"are {ours}, and not {calm},"
        yield Check(
            ours == calm,
            f"after {steps:,} steps, each rank's weights and buffers {verdict} those of plain DDP",
        )

    def _start(self, *places: int) -> None:
        for place in places:
            flags = (
                *(f"--rdzv-endpoint={self._coordinator.address}", f"--rdzv-id={self._run}"),
                *(f"--nnodes={len(_NODE_SIZES)}", f"--nproc-per-node={_NODE_SIZES[place]}"),
                *(f"--local-addr=node{place}", "--spares=1"),
            )
            node = Node([*OURS, *flags], self._recipe, **journal_setting(self._storage.location))
            self._nodes[place] = self._resources.enter_context(node)
            if not self._log.steps:  # So that the ranks fall in the same way each time.
                self._log.wait_for(self._has_opened, "the first node to join")
        self._log.nodes = list(self._nodes.values())

    def _has_opened(self) -> bool:
        with closing(Peer("coordinator", [self._coordinator.address], dialer=PLAINTEXT)) as peer:
            return bool(peer.call(GET_STATUS, GET_STATUS.request()).coordinator.runs)

    def _pids(self) -> list[int]:
        return [self._log.latest[rank]["pid"] for rank in range(_RANKS)]

    def _order(self, point: str, rank: int) -> Callable[[], object]:
        """Gives a function that waits until the rank has come to that point."""
        (order := self._folder / f"{point} {rank}").touch()
        return partial(self._log.wait_for, lambda: not order.exists(), f"rank {rank} to be {point}")

    # Faults. Each gives the trainers that it struck.

    def kill(self, count: int = 1) -> list[int]:
        send(victims := self._random.sample(self._pids(), count), signal.SIGKILL)
        return victims

    def kill_at_a_point(self) -> list[int]:
        victim = self._pids()[rank := self._random.randrange(_RANKS)]
        self._order(self._random.choice(_POINTS), rank)()
        return [victim]

    def kill_during_recovery(self) -> list[int]:
        """The replacement as it loads, or the survivor that it loads from."""
        pids, rank = self._pids(), self._random.randrange(_RANKS)
        donor = int(rank == 0)
        second = self._random.choice(
            [("as it takes a state", rank), ("as it gives its state", donor)]
        )
        wait = self._order(*second)
        send([pids[rank]], signal.SIGKILL)
        wait()
        return list({pids[rank], pids[second[1]]})

    def fail_a_collective(self) -> list[int]:
        self._order("collective", self._random.randrange(_RANKS))()
        return []

    def freeze(self) -> list[int]:
        send(victims := [self._random.choice(self._pids())], signal.SIGSTOP)
        time.sleep(_SILENCE_SECONDS / 2)
        return victims

    def terminate(self) -> list[int]:
        send(victims := [self._random.choice(self._pids())], signal.SIGTERM)
        self._log.wait_for(lambda: victims[0] not in self._pids(), "the rank to be replaced")
        return victims

    def kill_a_node(self) -> list[int]:
        place = self._random.choice(list(self._nodes))
        victims = set(self._nodes[place].family()) & set(self._pids())
        self._nodes[place].close()
        self._start(place)
        return list(victims)

    def silence_a_node(self) -> list[int]:
        """It wakes once another has its ranks, and is then left to do what harm it can."""
        old = self._nodes[place := self._random.choice(list(self._nodes))]
        send(family := old.family(), signal.SIGSTOP)
        victims = set(family) & set(self._pids())
        self._start(place)
        self._log.wait_for(lambda: not victims & set(self._pids()), "its ranks to be taken")
        send(family, signal.SIGCONT)
        self._log.wait_for_step(_RANKS, self._log.furthest + 20)
        old.close()
        self._log.wait_for_step(_RANKS, since=time.time())
        return list(victims)

    def kill_every_rank(self) -> list[int]:
        """And every other time, tear the newest checkpoint."""
        send(victims := self._pids(), signal.SIGSTOP)
        whole = sorted(self._folder.glob("checkpoints/step-????????/*.distcp"))
        if whole and self._random.random() < 0.5:
            os.truncate(whole[-1], whole[-1].stat().st_size // 2)
        send(victims, signal.SIGKILL)
        return victims

    def preempt_every_node(self) -> list[int]:
        victims, nodes, self._log.nodes = self._pids(), self._log.nodes, []
        send([node.process.pid for node in nodes], signal.SIGTERM)
        self._log.wait_for(lambda: not any(node.family() for node in nodes), "the agents to end")
        seen, step = len(self._log.steps), self._log.furthest
        self._start(*self._nodes)
        first = self._log.wait_for(lambda: self._log.steps[seen:], "a step")[0]["step"]
        if first <= step:
            raise StalledError(f"it was preempted after step {step}, and went on at step {first}")
        return victims

    def kill_the_coordinator(self) -> list[int]:
        """Half the time, with a rank that it must help to replace."""
        self._coordinator.kill()
        victims = self.kill(self._random.randrange(2))
        self._coordinator.start()
        return victims

    def kill_a_dispatcher(self) -> list[int]:
        return self._kill_one_of(lambda node: node.servers("dispatcher"))

    def kill_a_data_worker(self) -> list[int]:
        return self._kill_one_of(Node.data_workers)

    def _kill_one_of(self, find: Callable[[Node], list[int]]) -> list[int]:
        nodes = self._nodes.values()
        found = self._log.wait_for(lambda: [p for n in nodes for p in find(n)], "one to kill")
        send([self._random.choice(found)], signal.SIGKILL)
        return []


class Kind(NamedTuple):
    name: str
    share: int
    strike: Callable[[TrainerRound], list[int]]


KINDS = [
    Kind("SIGKILL of a rank", 4, TrainerRound.kill),
    Kind("SIGKILL at a chosen point of the step", 5, TrainerRound.kill_at_a_point),
    Kind("SIGKILL of two ranks", 2, partial(TrainerRound.kill, count=2)),
    Kind("SIGKILL, and another during the recovery", 2, TrainerRound.kill_during_recovery),
    Kind("a collective that fails on one rank", 1, TrainerRound.fail_a_collective),
    Kind("SIGSTOP of a rank", 1, TrainerRound.freeze),
    Kind("SIGTERM of a rank", 1, TrainerRound.terminate),
    Kind("SIGKILL of a node", 1, TrainerRound.kill_a_node),
    Kind("SIGSTOP of a node, which wakes later", 1, TrainerRound.silence_a_node),
    Kind("SIGKILL of every rank", 1, TrainerRound.kill_every_rank),
    Kind("SIGTERM of every node", 1, TrainerRound.preempt_every_node),
    Kind("SIGKILL of the coordinator", 2, TrainerRound.kill_the_coordinator),
    Kind("SIGKILL of a dispatcher", 1, TrainerRound.kill_a_dispatcher),
    Kind("SIGKILL of a data worker", 1, TrainerRound.kill_a_data_worker),
]

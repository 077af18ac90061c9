"""`perdure torchrun`'s agent: torch's own, which also replaces a `Job`'s trainers in place.

For any other script it restarts all trainers, as torchrun does. For a `Job`, a loss ends the round
as usual, but the trainers that live are kept, and told of their place in the next one.
"""

import logging
import os
import signal
import time
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch.distributed.elastic.agent.server.api import RunResult, WorkerState
from torch.distributed.elastic.agent.server.local_elastic_agent import LocalElasticAgent
from torch.distributed.elastic.multiprocessing import SignalException

from runtime.coordination.blame import how_it_ended, in_order_of_blame, records_of
from runtime.training import messages
from runtime.training.launch.handler import Handler
from runtime.training.launch.spares import Spares, signal_group
from runtime.training.launch.trainers import Switchboard, Trainer
from runtime.training.launch.witness import Witness
from runtime.wire.pb.rendezvous_events_pb2 import TrainerEnded
from runtime.wire.pb.rendezvous_pb2 import ReportRequest

log = logging.getLogger(__name__)

DEATHS_IN_ONE_STEP = 3
SETBACKS_AT_ONE_STEP = 10  # Of any kind, as when replacements die while they start.
# A collective fails a moment before its cause is seen, here or on another node.
_CAUSE_SECONDS = 1.0
_KILLED_BEHIND_A_SHELL = 128 + signal.SIGKILL


class GaveUpError(Exception):
    """Says which trainer failed first, and how."""


class Agent(LocalElasticAgent):  # type: ignore[misc]
    def __init__(
        self, spec: Any, *, spares: int, folder: Path, is_alone: bool, **settings: Any
    ) -> None:
        super().__init__(spec, **settings)
        self._handler: Handler = spec.rdzv_handler
        self._handler.agent, self._handler.is_alone = self, is_alone
        # We wait in `_monitor_workers` instead, where news can wake us.
        self._interval, spec.monitor_interval = spec.monitor_interval, 1e-6
        self._spares = Spares(spares, spec.entrypoint, spec.args)
        self._board = Switchboard(folder, self._handler.stirred.set, self._report)
        self._trainers = self._board.trainers
        self._job: messages.Hello | None = None  # The first sign that the script has a `Job`.
        self._deaths: Counter[tuple[int, int | None, bool]] = Counter()
        self._breaks: Counter[int | None] = Counter()
        self._affinities: dict[int, set[int]] = {}
        self._noticed_at = time.time()
        self._broken_since: float | None = None
        self._looked_at = time.monotonic()
        os.environ[messages.AGENT_VARIABLE] = self._board.address

    def run(self, *arguments: Any) -> RunResult:
        try:
            if (result := super().run(*arguments)).is_failed():
                first = min(self._failures(), key=in_order_of_blame)
                raise GaveUpError(_account(first, "and no restarts are left"))
            return result
        except SignalException:
            self._handler.shutdown()  # Now, while a coordinator of our own still runs.
            raise
        finally:
            self._spares.close()
            self._board.close()

    # torch's agent

    def _set_local_rank_env(self, environment: dict[str, str], local_rank: int, spec: Any) -> None:
        super()._set_local_rank_env(environment, local_rank, spec)
        environment[messages.PLACE_VARIABLE] = self._enrol(local_rank).place

    def _start_workers(self, group: Any) -> Any:
        pids = super()._start_workers(group)
        self._witness = Witness(self._pcontext, self._trainer_ended)
        self._spares.top_up()
        return pids

    def _monitor_workers(self, group: Any) -> RunResult:
        while True:
            self._handler.stirred.wait(self._interval)
            self._handler.stirred.clear()
            trainers = list(self._trainers.values())
            if self._job is None and (
                hello := next(filter(None, (t.hello for t in trainers)), None)
            ):
                self._meet_job(hello, len(trainers))
            if self._job is None or self._is_for_torch(trainers):
                return self._handler.excused(super()._monitor_workers(group))
            self._tend(trainers, self._job.timeout)
            if reason := self._reason_to_recover(trainers):
                # One that ends from here on is left for the next round.
                lost = {n: each.ended for n, each in enumerate(trainers) if each.ended is not None}
                if verdict := self._verdict(lost):
                    group.state = WorkerState.FAILED
                    raise GaveUpError(verdict)
                self._recover(group, reason, lost)

    # Watching

    def _meet_job(self, hello: messages.Hello, local_size: int) -> None:
        self._job, terms, current = hello, self._handler.parameters, self._handler.seat.round
        allowed = range(terms.min_nodes, terms.max_nodes + 1)
        if (
            hello.global_batch_size
            and self._handler.workers[0].world_size == local_size * current.nodes
        ):
            sizes = [n for n in allowed if hello.global_batch_size % (n * local_size) == 0]
            if len(sizes) < len(allowed) and current.rank == 0:
                self._report(ReportRequest(limited={"sizes": sizes}), current.number)

    def _enrol(self, local_rank: int) -> Trainer:
        worker, before = self._handler.workers[local_rank], self._trainers.get(local_rank)
        trainer = self._trainers[local_rank] = Trainer(
            self._handler.seat.round.number,
            (worker.global_rank, worker.world_size),
            before.step if before else None,
        )
        return trainer

    def _report(self, news: ReportRequest, number: int) -> None:
        self._handler.member.report(news, number)

    def _trainer_ended(self, local_rank: int, ended: TrainerEnded) -> None:
        trainer = self._trainers[local_rank]
        trainer.hear_out()
        if ended.status and (last := trainer.step_status).is_in_step:
            ended.step, ended.record_count = last.step or 0, last.record_count
            ended.records.extend(last.records)
        if trainer.killed_for_silence and self._job is not None:
            ended.silent_seconds = self._job.timeout
        ended.followed = trainer.leaving == messages.FOLLOWED
        self._handler.report_end(local_rank, ended)
        trainer.ended = ended
        self._handler.stirred.set()

    def _failures(self) -> list[TrainerEnded]:
        return [each.ended for each in self._trainers.values() if each.ended and each.ended.status]

    def _is_for_torch(self, trainers: list[Trainer]) -> bool:
        """Whether the job is ending, well or by the user's own error, and not through a loss."""
        have_left = [each for each in trainers if self._ended_by_itself(each)]
        if any(each.leaving == messages.FINISHED for each in trainers) or any(
            each.ended is not None and not each.ended.status for each in have_left
        ):
            for trainer in trainers:
                if trainer.hello is not None and not trainer.leaving:
                    trainer.outbox.put(messages.AllFinished())
            return True
        return bool(have_left)

    def _ended_by_itself(self, trainer: Trainer) -> bool:
        ended, current = trainer.ended, self._handler.seat.round
        if ended is None or trainer.leaving in (messages.FOLLOWED, messages.PREEMPTED):
            return False
        if trainer.leaving == messages.FAILED:
            return True
        # A script that makes its own group fails there if the round is spoiled.
        is_spoiled = current.ended is not None or trainer.started_in != current.number
        was_killed = ended.status < 0 or ended.status == _KILLED_BEHIND_A_SHELL
        return not (was_killed or (is_spoiled and trainer.hello is None))

    def _tend(self, trainers: list[Trainer], timeout: float) -> None:
        # Silence counts only while we could listen, and we may have been frozen too.
        looked_at, self._looked_at = self._looked_at, time.monotonic()
        passed = min(self._looked_at - looked_at, 2 * self._interval)
        for local_rank, trainer in enumerate(trainers):
            if trainer.ended is not None:
                continue
            process = self._pcontext.subprocess_handlers[local_rank].proc
            if trainer.hello is not None and trainer.told_of != self._handler.seat.round.number:
                self._announce(local_rank)
                with suppress(OSError):
                    self._affinities.setdefault(local_rank, os.sched_getaffinity(process.pid))
            # One that is still starting owes no heartbeats, and may rightly take long.
            if trainer.hello is not None or _is_stopped(process.pid):
                trainer.silent_seconds += passed
            if trainer.silent_seconds > timeout and not trainer.killed_for_silence:
                trainer.killed_for_silence = True
                signal_group(process, signal.SIGKILL)
        if all(trainer.step_status.has_stepped for trainer in trainers):
            self._spares.top_up()  # Not sooner, since its imports would slow the recovery.

    def _reason_to_recover(self, trainers: list[Trainer]) -> str:
        current = self._handler.seat.round
        if any(trainer.leaving == messages.FAILED for trainer in trainers):
            return ""  # It will have ended in a moment.
        if lost := [each.ended for each in trainers if each.ended is not None]:
            return "lost " + ", ".join(f"rank {ended.rank}" for ended in lost)
        if current.ended is not None:
            return f"heard that {current.ended.reason}"
        if (broken := self._broken(trainers)) is None:
            return ""
        self._broken_since = self._broken_since or time.monotonic()
        if time.monotonic() < self._broken_since + _CAUSE_SECONDS:
            return ""
        self._breaks[trainers[0].step] += 1
        return f"had a collective fail: {broken.error}"

    def _broken(self, trainers: list[Trainer]) -> messages.Broken | None:
        number = self._handler.seat.round.number
        broken = (t.broken for t in trainers if t.broken and t.broken.round == number)
        return min(broken, key=lambda each: each.time, default=None)

    def _verdict(self, lost: dict[int, TrainerEnded]) -> str:
        """Counts the setbacks, and says if one keeps coming back."""
        for local_rank, ended in lost.items():
            log.warning("rank %d %s", ended.rank, how_it_ended(ended))
            is_in_step = ended.HasField("step") and not ended.followed
            self._deaths[key := (ended.rank, self._trainers[local_rank].step, is_in_step)] += 1
            if self._deaths[key] >= (DEATHS_IN_ONE_STEP if is_in_step else SETBACKS_AT_ONE_STEP):
                return _account(ended, f"which makes {self._deaths[key]} times in that place")
        step, broken = self._trainers[0].step, self._broken(list(self._trainers.values()))
        if broken is not None and self._breaks[step] >= SETBACKS_AT_ONE_STEP:
            return f"step {step or 0} keeps failing, though no rank is lost: {broken.error}"
        return ""

    # Recovering

    def _recover(self, group: Any, reason: str, lost: Container[int]) -> None:
        waited = time.monotonic() - (self._broken_since or time.monotonic())
        self._noticed_at, self._broken_since = time.time() - waited, None
        for trainer in self._trainers.values():
            trainer.outbox.put(messages.RoundOver(self._handler.seat.round.number))
        joined = self._handler.next_rendezvous(reason)
        self._store = group.store = joined.store
        group.group_rank, group.group_world_size = joined.rank, joined.world_size
        group.workers, group.master_port = self._handler.workers, self._handler.seat.port
        for local_rank, trainer in list(self._trainers.items()):
            trainer.step_status.has_stepped = False
            if local_rank in lost or self._is_outdated(local_rank):
                self._replace(local_rank)
            elif trainer.hello is not None:
                self._announce(local_rank)
            group.workers[local_rank].id = self._pcontext.subprocess_handlers[local_rank].proc.pid

    def _is_outdated(self, local_rank: int) -> bool:
        """Whether a trainer that is still starting has been told things that no longer hold."""
        trainer, worker = self._trainers[local_rank], self._handler.workers[local_rank]
        assert self._job is not None
        has_moved = trainer.rank_at_start != (worker.global_rank, worker.world_size)
        return trainer.hello is None and (has_moved or self._job.makes_own_group)

    def _replace(self, local_rank: int) -> None:
        context = self._pcontext
        self._witness.dismiss(local_rank)
        if (error_file := Path(context.error_files[local_rank])).is_file():
            error_file.unlink()
        environment = context.envs[local_rank] | self._variables(local_rank)
        environment[messages.PLACE_VARIABLE] = self._enrol(local_rank).place
        logs = [context.stdouts[local_rank], context.stderrs[local_rank]]
        new = self._spares.start(context.args[local_rank], environment, logs)
        if (cores := self._affinities.get(local_rank)) is not None:
            with suppress(OSError):
                for thread in os.listdir(f"/proc/{new.proc.pid}/task"):
                    os.sched_setaffinity(int(thread), cores)
        context.subprocess_handlers[local_rank] = new
        self._witness.watch(local_rank)

    def _announce(self, local_rank: int) -> None:
        trainer, worker = self._trainers[local_rank], self._handler.workers[local_rank]
        seat = self._handler.seat
        trainer.told_of = seat.round.number
        trainer.outbox.put(
            messages.RoundBegan(
                number=seat.round.number,
                rank=worker.global_rank,
                world_size=worker.world_size,
                node=seat.round.rank,
                port=seat.strict_port,
                environment=self._variables(local_rank),
                capsules={} if local_rank else self._board.capsules.all(),
                noticed_at=self._noticed_at,
                is_first=trainer.started_in == seat.round.number,
            )
        )

    def _variables(self, local_rank: int) -> dict[str, str]:
        """Those of torchrun's that a new round can change."""
        worker, seat = self._handler.workers[local_rank], self._handler.seat
        values = {
            "RANK": worker.global_rank,
            "WORLD_SIZE": worker.world_size,
            "ROLE_RANK": worker.role_rank,
            "ROLE_WORLD_SIZE": worker.role_world_size,
            "GROUP_RANK": seat.round.rank,
            "GROUP_WORLD_SIZE": seat.round.nodes,
            "MASTER_PORT": seat.port,
        }
        return {name: str(value) for name, value in values.items()}


def _is_stopped(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T")
    return False


def _account(ended: TrainerEnded, outcome: str) -> str:
    lines = [f"rank {ended.rank} {how_it_ended(ended)}, {outcome}."]
    if ended.records:
        lines.append(f"Its records in that step: {records_of(ended)}.")
    lines += ended.traceback.splitlines()
    return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in s) for s in lines)

"""The public way to train: a loop of steps that goes on when ranks are lost."""

import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import torch

from runtime.data import Loader
from runtime.data.errors import whole_number
from runtime.training import arguments, generators, messages, models
from runtime.training.carried_gradients import CarriedGradients
from runtime.training.checkpoints import Checkpoints
from runtime.training.contents import Contents
from runtime.training.feed import Feed
from runtime.training.group import Group, RoundLostError, is_from_collective
from runtime.training.link import AllFinishedError, Link
from runtime.training.plan import Progress
from runtime.training.replica import Replica, StartOverError
from runtime.training.step import Outcome, Step
from runtime.wire.pb.rendezvous_events_pb2 import TrainingResumed

log = logging.getLogger(__name__)

_SHORTEST_TIMEOUT_SECONDS = 0.5


class Job:
    """Trains one rank of a data-parallel job. Use it in a `with` block, on the main thread.

    Under `perdure torchrun`, a rank that is lost is replaced in place, at most one step is redone,
    and the weights come out as those of a calm run. Elsewhere it resumes from checkpoints.

    Args:
        model: The plain module, on its device, or one that `fully_shard` has sharded.
        loader: The job gives it its rank, marks its steps, and closes it at the end.
        also: All else that steps change, such as a scheduler or a `GradScaler`. Each has
            `state_dict` and `load_state_dict`, and is the same on every rank.
        checkpoints: A folder that every rank can reach. The job resumes from the newest there.
        checkpoint_seconds, checkpoint_steps: How often to write one, or None. One is also written
            on SIGTERM, and at the end of `steps`.
        keep: How many checkpoints to keep.
        timeout: A rank that is frozen for so many seconds is replaced.
        step_timeout: A collective fails after so many seconds. A rank that then stays in its
            step is taken for frozen.
        ddp_options: For `DistributedDataParallel`.
    """

    def __init__(
        self,
        model: Any,
        optimizer: Any,
        loader: Loader,
        *,
        also: Sequence[Any] = (),
        checkpoints: str | os.PathLike[str] | None = None,
        checkpoint_seconds: float | None = 600.0,
        checkpoint_steps: int | None = None,
        keep: int = 3,
        timeout: float = 60.0,
        step_timeout: float = 1800.0,
        **ddp_options: Any,
    ) -> None:
        arguments.check_objects(model, optimizer, loader, also)
        if checkpoint_steps is not None:
            whole_number("checkpoint_steps", checkpoint_steps, 1)
            if checkpoints is None:
                raise ValueError("checkpoint_steps= needs a folder. Give one with checkpoints=.")
        self._every_steps = checkpoint_steps
        self._every_seconds = math.inf
        if checkpoint_seconds is not None:
            self._every_seconds = arguments.seconds("checkpoint_seconds", checkpoint_seconds, 0)
        self._timeout = arguments.seconds("timeout", timeout, _SHORTEST_TIMEOUT_SECONDS)
        self._step_timeout = arguments.seconds(
            "step_timeout", step_timeout, _SHORTEST_TIMEOUT_SECONDS
        )
        self._checkpoints = None
        if checkpoints is not None:
            keep = whole_number("keep", keep, 1)
            self._checkpoints = Checkpoints(Path(checkpoints), keep, self._report)
        self._contents = Contents(model, optimizer, also)
        self._wrapper = models.wrap(model, ddp_options)
        self._carried = CarriedGradients(self._wrapper.model)
        self._idle_optimizers: set[Any] = set()  # So far in this step.
        self._feed = Feed(loader)
        self._group = Group(self._contents.device, self._step_timeout)
        self._link: Link | None = None
        self._resources = ExitStack()
        self._round = self._passes_at_commit = 0
        self._lost_step: int | None = None  # Which the other ranks may have finished.
        self._was_entered = self._is_open = self._is_whole = False
        self._is_in_step = self._has_committed = False
        self._is_preempted = self._is_save_due = self._is_anyone_preempted = False
        self._saved_step, self._saved_at = -1, time.monotonic()

    @property
    def model(self) -> Any:
        """The model in DDP. It stays the same object through every recovery."""
        self._require_open()
        return self._wrapper.model

    @property
    def rank(self) -> int:
        return self._group.rank

    @property
    def world_size(self) -> int:
        return self._group.size

    # The job's life

    def __enter__(self) -> Self:
        if self._was_entered:
            raise RuntimeError("a Job can be entered once")
        self._was_entered = True
        try:
            self._open()
            self._make_whole()
        except BaseException as error:
            self._close(error)
            raise
        self._is_open = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            try:
                self._wait_for_all_to_finish()
            except BaseException as later:
                self._close(later)
                raise
            error = None
        self._close(error)

    def _open(self) -> None:
        resources = self._resources
        resources.callback(self._feed.loader.close)
        resources.callback(self._carried.forget)
        if messages.AGENT_VARIABLE in os.environ:
            if (place := os.environ.pop(messages.PLACE_VARIABLE, None)) is None:
                raise RuntimeError("under `perdure torchrun`, each process can run one Job")
            hello = messages.Hello(
                place, self._timeout, self._feed.global_batch_size, self._group.is_the_scripts
            )
            self._link = Link(hello, self._group.interrupt)
        self._replica = Replica(
            self._contents, self._wrapper, self._feed, self._group, self._checkpoints, self._link
        )
        for optimizer in self._contents.optimizers:
            resources.callback(optimizer.register_step_pre_hook(self._before_optimizer).remove)
        if self._checkpoints is not None and threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGTERM, self._on_sigterm)
            resources.callback(signal.signal, signal.SIGTERM, earlier or signal.SIG_DFL)

    def _wait_for_all_to_finish(self) -> None:
        """Until then, this rank's memory may be the only copy of the state."""
        self._replica.progress = Progress(True, self._replica.step)
        with suppress(AllFinishedError):
            self._retrying(self._part)

    def _part(self) -> None:
        self._meet()
        self._group.part()

    def _close(self, error: BaseException | None) -> None:
        self._is_open = False
        if self._link is not None:
            self._link.close(self._way_of_leaving(error))
        with self._resources:
            if error is not None:
                self._group.interrupt()
            if not self._group.is_the_scripts:
                self._wrapper.detach()
                self._group.dissolve()

    def _way_of_leaving(self, error: BaseException | None) -> str:
        if error is None:
            return messages.FINISHED
        if isinstance(error, _Departure):
            return error.how
        is_follower = isinstance(error, AllFinishedError) or is_from_collective(error)
        return messages.FOLLOWED if is_follower else messages.FAILED

    # Steps

    def steps(self, count: int, *, batches: int = 1) -> Iterator[Step]:
        """Each step that is left of the first `count`, with so many batches."""
        self._require_open()
        return self._steps(whole_number("count", count, 0), whole_number("batches", batches, 1))

    def _steps(self, count: int, batches: int) -> Iterator[Step]:
        self._replica.begin_loop(count)
        while not self._replica.is_behind and self._retrying(lambda: self._prepare(count)):
            number = self._replica.step
            self._replica.begin_step()
            given = self._feed.take(batches)
            if self._link is not None:
                self._link.step_status.enter_step(number, given.records)
                self._link.hung_at = time.monotonic() + self._step_timeout
            self._is_in_step, self._has_committed = True, False
            self._idle_optimizers = set(self._contents.optimizers)
            step = Step(number, given.epoch, given.batches, self._end_step)
            try:
                yield step
            finally:
                if step._outcome is None and self._is_open:  # The loop was left before its block.
                    self._replica.give_back_step()
                    self._leave_step()
            if step._outcome is None:
                raise RuntimeError(f"step {number} was never run. Do its work inside `with step:`.")
            if step._outcome is Outcome.FAILED:
                raise RuntimeError(
                    f"an error left the block of step {number}, and the job cannot go on from a "
                    "step that is half done. Catch it inside `with step:`, or let it end the job."
                )

    def _prepare(self, count: int) -> bool:
        """Do what falls between steps, and say whether another follows."""
        step, left_loop_at = self._replica.step, self._replica.progress.left_loop_at
        if self._replica.is_behind or count < step or count <= left_loop_at:
            return False
        is_last = step >= count
        if self._checkpoints is not None and step != self._saved_step:
            is_regular = self._every_steps and step and step % self._every_steps == 0
            # Or the survivors of an early loss would have nothing to go back to.
            is_first_sharded = step == 0 and self._wrapper.mesh is not None
            if is_last or is_regular or is_first_sharded or self._is_save_due:
                self._replica.save()
                self._saved_step, self._saved_at = step, time.monotonic()
        if is_last or self._is_anyone_preempted:
            self._meet()
            self._leave_if_preempted()
        if is_last:
            self._replica.progress = Progress(False, step)
        return not is_last

    def _meet(self) -> None:
        if self._checkpoints is not None:
            self._checkpoints.wait()
        self._group.any(False)

    def _before_optimizer(self, optimizer: Any, given: Any, named: dict[str, Any]) -> Any:
        """An optimizer that is given a closure has its gradients only once that returns."""
        closure = given[1] if len(given) > 1 else named.get("closure")
        if not callable(closure):
            return self._have_gradients(optimizer)

        def evaluate() -> Any:
            loss = closure()
            self._have_gradients(optimizer)
            return loss

        if len(given) > 1:
            return (optimizer, evaluate, *given[2:]), named
        return given, named | {"closure": evaluate}

    def _have_gradients(self, optimizer: Any) -> None:
        if not self._is_in_step:
            return
        self._carried.check(optimizer)
        self._idle_optimizers.discard(optimizer)
        passes = self._wrapper.count_shared_passes()
        if optimizer is self._contents.optimizers[0] and not passes:
            raise RuntimeError(
                "the optimizer is about to step with gradients that the ranks have not shared. "
                "Call job.model, not the plain module, and at least once outside no_sync()."
            )
        # A collective between two optimizers could fail when no rank can go back any more.
        if not self._has_committed or passes != self._passes_at_commit:
            self._passes_at_commit = passes
            self._commit()

    def _commit(self) -> None:
        is_time = time.monotonic() >= self._saved_at + self._every_seconds
        is_time, self._is_anyone_preempted = self._replica.commit(is_time, self._is_preempted)
        self._is_save_due, self._has_committed = is_time or self._is_anyone_preempted, True

    def _end_step(self, error: BaseException | None) -> Outcome:
        if error is None and not self._has_committed:  # As when a `GradScaler` skips the step.
            with self._surviving():
                self._commit()
        elif error is not None and not self._take_as_loss(error):
            if isinstance(error, Exception):
                error.add_note(f"It was raised in step {self._replica.step}, on rank {self.rank}.")
            self._is_in_step = False  # The agent is left to think so, and names the step.
            return Outcome.FAILED
        self._leave_step()
        if not self._is_whole:
            self._lost_step = self._replica.step
            return Outcome.LOST
        self._feed.loader.mark(step=self._replica.step)
        self._replica.end_step()
        self._carried.end_step(self._idle_optimizers)
        return Outcome.DONE

    def _leave_step(self) -> None:
        self._is_in_step = False
        if self._link is not None:
            self._link.hung_at = math.inf
            self._link.step_status.leave_step(is_done=self._is_whole)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """For work between steps, with the model in eval mode and no gradients.

        Its random draws leave training as it was. If a collective in it loses a rank, the block
        ends early and quietly.
        """
        self._require_open()
        if self._is_in_step:
            raise RuntimeError("evaluate after the `with step` block, and not inside or before it")
        if self._replica.is_behind and self._is_whole:  # Or a collective would meet the wrong one.
            self._take_as_loss(RoundLostError("one rank evaluates where the others have moved on"))
        device = self._contents.device
        modes = self._contents.modes()
        drawn = generators.capture(device)
        self._contents.model.eval()
        try:
            with self._surviving(), torch.no_grad():
                yield
                self._wrapper.end_evaluation()
        finally:
            generators.restore(device, drawn)
            self._contents.set_modes(modes)

    # Losses

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not self._take_as_loss(error):
                raise

    def _take_as_loss(self, error: BaseException) -> bool:
        if self._link is None:
            return False
        # We cannot know all of a backend's words. An error of the user's will come again.
        is_suspect = self._link.is_round_over and type(error) is RuntimeError and self._is_in_step
        if not (is_suspect or is_from_collective(error)):
            return False
        self._is_whole = False
        self._link.send(messages.Broken(self._round, time.time(), str(error).partition("\n")[0]))
        self._group.interrupt()  # So that ranks which wait for this one hear of it at once.
        return True

    def _retrying(self, work: Callable[[], Any]) -> Any:
        while True:
            self._make_whole()
            with self._surviving():
                return work()

    def _make_whole(self) -> None:
        while not self._is_whole or (self._link is not None and self._link.is_round_over):
            with self._surviving():
                resumed = self._begin_alone() if self._link is None else self._join(self._link)
                is_saved = resumed.source == TrainingResumed.CHECKPOINT
                self._saved_step = resumed.step if is_saved else -1
                self._is_whole, self._is_save_due, self._is_anyone_preempted = True, False, False
                lost_step, self._lost_step = self._lost_step, None
                if lost_step == resumed.step - 1:  # Its gradient went into that step all the same.
                    self._feed.loader.mark(step=resumed.step - 1)
                if self.rank == 0:
                    self._announce(resumed)

    def _begin_alone(self) -> TrainingResumed:
        self._group.form_once()
        return self._replica.agree(0, 0, {})

    def _join(self, link: Link) -> TrainingResumed:
        self._is_whole = False
        if self._round:
            self._leave_round()
        began = link.next_round(self._leave_if_preempted)
        if not (self._round or began.is_first):  # The script's own group is of an earlier round.
            self._leave_round()
        self._round = began.number
        seat = str(began.rank), str(began.world_size)
        if self._wrapper.mesh is not None and seat != (
            os.environ["RANK"],
            os.environ["WORLD_SIZE"],
        ):
            raise _Departure(messages.FOLLOWED, os.EX_TEMPFAIL)  # Its shards are of another shape.
        os.environ.update(began.environment)
        self._group.gather(began)
        gathered = time.time()
        self._group.form(began)
        formed = time.time()
        try:
            resumed = self._replica.agree(began.number, began.node, began.capsules)
        except StartOverError:
            raise _Departure(messages.FOLLOWED, os.EX_TEMPFAIL) from None
        resumed.gathering_seconds = gathered - began.noticed_at
        resumed.grouping_seconds, resumed.restoring_seconds = (
            formed - gathered,
            time.time() - formed,
        )
        return resumed

    def _leave_round(self) -> None:
        self._group.interrupt()
        self._replica.leave_round()
        self._carried.forget()
        self._group.dissolve()

    def _announce(self, resumed: TrainingResumed) -> None:
        self._report(resumed=resumed)
        if resumed.source == TrainingResumed.CHECKPOINT:
            why = resumed.why and f", since {resumed.why}"
            log.warning("going on from the checkpoint of step %d%s", resumed.step, why)
        elif resumed.source == TrainingResumed.SURVIVORS:
            log.warning("going on at step %d, with %d ranks", resumed.step, resumed.world_size)

    def _report(self, **news: Any) -> None:
        if self._link is not None:
            self._link.send(messages.Report(self._round, news))

    # Preemption

    def _on_sigterm(self, number: int, frame: object) -> None:
        self._is_preempted = True

    def _leave_if_preempted(self) -> None:
        if self._is_preempted:
            raise _Departure(messages.PREEMPTED, 128 + signal.SIGTERM)

    def _require_open(self) -> None:
        if not self._is_open:
            raise RuntimeError("a Job works only inside its `with` block")


class _Departure(SystemExit):
    """This process ends, and another should take its place."""

    def __init__(self, how: str, status: int) -> None:
        super().__init__(status)
        self.how = how

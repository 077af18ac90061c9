"""One rank's copy of the training state, and how it stays exact while ranks come and go.

Two rules make any loss recoverable:

- No rank's optimizer steps until every rank's capsule for the next step is kept outside its own
  process. One small vote, `commit`, sees to that.
- Until its optimizer steps, a rank can go back to the start of the step.

So after a loss each survivor is at the start of some step, and the capsules of the newest are to be
had. `agree` brings every rank there.

A new process then runs the script up to its loop, which may seed generators or load weights. The
state has that behind it already, so `begin_loop` takes it back.
"""

import logging
import pickle
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from runtime.training import messages, models, trees
from runtime.training.checkpoints import Checkpoints, Saved
from runtime.training.contents import Bookmark, Capsule, Contents
from runtime.training.feed import Feed
from runtime.training.group import Group, RoundLostError
from runtime.training.link import Link
from runtime.training.plan import Offer, Orders, Progress, plan
from runtime.training.versions import CapsulePool, Label, Version
from runtime.wire.pb.rendezvous_events_pb2 import TrainingResumed

log = logging.getLogger(__name__)

_RANKS_NAMED = 64


class StartOverError(Exception):
    """Only a new process can do what this round needs."""


class _Instructions(NamedTuple):
    orders: Orders
    checkpoint: Saved | None
    must_start_over: bool
    progress: Progress
    token: str  # Names this round's unfinished checkpoints.


class Replica:
    def __init__(
        self,
        contents: Contents,
        wrapper: models.Replicated | models.Sharded,
        feed: Feed,
        group: Group,
        checkpoints: Checkpoints | None,
        link: Link | None,
    ) -> None:
        self.version: Version | None = None  # None while it holds no whole state.
        self.progress = Progress()
        self._contents, self._wrapper, self._feed = contents, wrapper, feed
        self._group, self._checkpoints, self._link = group, checkpoints, link
        self._is_sharded = isinstance(wrapper, models.Sharded)
        self._has_trained = False
        self._pool = CapsulePool()
        self._orders, self._token = Orders(), ""
        self._writers: Any = None  # The group that writes a sharded checkpoint.
        self._bookmark: Bookmark | None = None  # During a step, until it commits.
        self._committed: Capsule | None = None
        self._position: dict[str, Any] = {}  # At the start of the step.
        self._is_in_step = self._has_warned = False
        self._loop = -1
        # What `agree` gave, until the script has caught up with it.
        self._given_shared: dict[str, Any] | None = None
        self._given_capsule: Capsule | None = None

    @property
    def step(self) -> int:
        assert self.version is not None
        return self.version.step

    # A loop of steps

    @property
    def is_behind(self) -> bool:
        """Whether other ranks have passed the part of the script that this one is in."""
        return self.progress.has_finished or self.progress.loop > self._loop

    def begin_loop(self, count: int) -> None:
        """Keep what the script did since the last loop only if the state has not seen it yet."""
        last, self._loop = self._loop, count
        if self._given_shared is not None and self._given_shared["loop"] == last:
            self._given_shared = None
        if self._given_capsule is not None and self._given_capsule.loop == last:
            self._given_capsule = None
        if self.version is None or self._is_in_step:
            return
        if self._given_shared is not None or self._given_capsule is not None:
            rates = self._contents.learning_rates()
            self._take_back_changes()
            if last < 0 and rates != self._contents.learning_rates() and self._group.rank == 0:
                log.warning(
                    "the learning rate is that of step %d again. To change it in a job that has "
                    "resumed, do so inside a step.",
                    self.step,
                )
        if self._committed is not None:
            self._committed = self._capsule()
            self._keep(self._label(), pickle.dumps(self._committed))

    def _take_back_changes(self) -> None:
        capsule = self._given_capsule or self._capsule()
        if self._given_shared is not None:
            self._contents.load_shared(self._given_shared)
        self._contents.load_capsule(capsule)
        self._feed.go_to(capsule.position)

    # A step

    def begin_step(self) -> None:
        self._has_trained = self._is_in_step = True
        self._given_shared = self._given_capsule = None
        self.progress = self.progress._replace(loop=self._loop)
        self._position = self._feed.loader.state_dict()
        if self._link is None or self._is_sharded:
            return
        capsule, committed = self._contents.capsule(self._position, self._loop), self._committed
        if committed is not None and capsule != committed:
            self._keep(self._label(), pickle.dumps(capsule))
            if capsule.generators != committed.generators and not self._has_warned:
                self._has_warned = True
                log.warning(
                    "random numbers were drawn between the optimizer's step and the next step. If "
                    "this rank is lost just then, the job goes on with other random numbers than "
                    "a calm run. Draw them earlier in the step, or under `with job.evaluating()`."
                )
        self._bookmark = self._contents.bookmark()

    def commit(self, *flags: bool) -> list[bool]:
        """Call just before an optimizer steps. Gives the flags that any rank has set."""
        layout = self._wrapper.settled_layout()
        if self._link is not None and not self._is_sharded:
            self._contents.wait_for_device()
            if self._link.is_round_over:  # An aborted NCCL call raises nothing, and leaves garbage.
                raise RoundLostError
            self._committed = self._capsule()
            self._share(self._label(ahead=1), pickle.dumps(self._committed))
        agreed = self._group.any(*flags)
        self._wrapper.layout, self._bookmark = layout, None
        return agreed

    def end_step(self) -> None:
        assert self.version is not None
        self.version, self._is_in_step = self.version.after(1), False

    def give_back_step(self) -> None:
        """One that has taken its batches, and done nothing else."""
        self._feed.go_to(self._position)
        self._is_in_step, self._bookmark = False, None

    def leave_round(self) -> None:
        """Go back to the start of the step, if one was under way and that can be done."""
        bookmark, self._bookmark = self._bookmark, None
        is_whole = not self._is_in_step or (bookmark and self._contents.return_to(bookmark))
        if self._is_sharded or not is_whole:
            self.version = None
        self._is_in_step, self._committed, self._writers = False, None, None
        if self._is_sharded and self._checkpoints is not None:
            self._checkpoints.wait()  # Its writer uses the group.
        self._wrapper.detach()
        self._contents.clear_leftovers()

    # Capsules

    def _capsule(self) -> Capsule:
        loop = self._loop if self._given_capsule is None else self._given_capsule.loop
        return self._contents.capsule(self._feed.loader.state_dict(), loop)

    def _label(self, ahead: int = 0) -> Label:
        assert self.version is not None
        return Label(self.version.after(ahead), self._group.rank, self._group.size)

    def _keep(self, label: Label, capsule: bytes) -> None:
        assert self._link is not None
        self._pool.keep(label, capsule)
        self._link.send(messages.Deposit(label, capsule))

    def _share(self, label: Label, capsule: bytes) -> None:
        self._keep(label, capsule)
        sending = [t for rank in self._orders.copies_to for t in self._group.send(rank, capsule)]
        for rank in self._orders.copies_from:
            self._keep(label._replace(rank=rank), self._group.receive(rank))
        self._group.finish(sending)

    # Checkpoints

    def _shared(self) -> dict[str, Any]:
        extras = {"layout": self._wrapper.layout, "loop": self._shared_loop()}
        return self._contents.shared() | extras

    def _shared_loop(self) -> int:
        return self._loop if self._given_shared is None else int(self._given_shared["loop"])

    def _load_shared(self, shared: dict[str, Any]) -> None:
        self.version, self._has_trained = None, True
        self._contents.load_shared(shared)
        self._wrapper.layout, self._given_shared = shared["layout"], shared

    def save(self) -> None:
        """Between steps, on every rank."""
        assert self._checkpoints is not None
        capsules = self._group.to_first(pickle.dumps(self._capsule()))
        if capsules or self._is_sharded:
            self._checkpoints.begin(self.step, self._shared(), capsules, self._writers, self._token)

    # Agreeing on a state

    def agree(self, number: int, node: int, given: dict[Label, bytes]) -> TrainingResumed:
        """In round `number`, on every rank. Only rank 0's result is complete."""
        pool = given | self._pool.all()
        progress = self.progress._replace(loop=self._loop)
        offer = Offer(node, self.version, list(pool), self._has_trained, progress)
        offers = self._group.to_first(offer)
        told: _Instructions = self._group.from_first(self._instruct(offers) if offers else [])
        self._orders, self._token = told.orders, told.token
        if told.must_start_over:
            raise StartOverError if self._has_trained else RoundLostError
        self.progress = told.progress
        self._feed.seat(self._group.rank, self._group.size)
        if self._is_sharded:
            self._wrapper.attach(is_start=False)
            self._writers = self._group.beside()
        if told.orders.version is not None:
            source, step = TrainingResumed.SURVIVORS, told.orders.version.step
            self._take_from_survivors(told.orders, pool)
        elif told.checkpoint is not None:
            source, step = TrainingResumed.CHECKPOINT, told.checkpoint.step
            self._take_from_checkpoint(told.checkpoint)
        else:
            source, step = TrainingResumed.START, 0
        if not self._is_sharded:
            self._wrapper.attach(is_start=source == TrainingResumed.START)
        if source == TrainingResumed.START:
            self._note_constants()
        self._confirm(Version(number, step))
        new = [rank for rank, each in enumerate(offers) if not each.has_trained]
        return TrainingResumed(
            round=number,
            step=step,
            world_size=self._group.size,
            source=source,
            why=told.orders.why_not,
            kept=len(offers) - len(new),
            new_ranks=new[:_RANKS_NAMED],
        )

    def _instruct(self, offers: Sequence[Offer]) -> list[_Instructions]:
        orders, checkpoint, must_start_over = plan(offers), None, False
        progress = max(offer.progress for offer in offers)
        if orders[0].version is None:
            checkpoint = self._checkpoints.newest() if self._checkpoints else None
            has_survivors = any(offer.has_trained for offer in offers)
            if has_survivors and self._is_sharded:
                orders[0].why_not = "a sharded model has no second copy"
            step = 0 if checkpoint is None else checkpoint.step
            # A survivor can neither forget its training, nor go back into a loop that it has left.
            is_left = step < progress.left_loop_at or step == progress.left_loop_at < progress.loop
            must_start_over = has_survivors and (checkpoint is None or is_left)
            if has_survivors and checkpoint is None:
                log.warning(
                    "going back to step 0, since %s and there is no checkpoint", orders[0].why_not
                )
        token = secrets.token_hex(4)
        return [
            _Instructions(each, checkpoint, must_start_over, progress, token) for each in orders
        ]

    def _take_from_survivors(self, orders: Orders, pool: dict[Label, bytes]) -> None:
        group, sending = self._group, []
        if orders.takers:
            outline, tensors = trees.split(self._shared())
            data, raw = pickle.dumps(outline), [trees.as_bytes(each.cpu()) for each in tensors]
            sending += [t for rank in orders.takers for t in group.send(rank, data, raw)]
        for label, heir in orders.capsules_out:
            sending += group.send(heir, pool[label]) if heir != group.rank else []
        if orders.donor is not None:
            outline = pickle.loads(group.receive(orders.donor))
            tensors = [shape.empty() for shape in outline.shapes]
            group.receive_into(orders.donor, list(map(trees.as_bytes, tensors)))
            self._load_shared(outline.filled(tensors))
            self.version = orders.version
        capsules = {
            label.rank: pool[label] if holder == group.rank else group.receive(holder)
            for label, holder in orders.capsules_in
        }
        self._group.finish(sending)
        self._open(capsules, orders.old_world_size)

    def _take_from_checkpoint(self, saved: Saved) -> None:
        inherited = range(self._group.rank, saved.world_size, self._group.size)
        shared, capsules = Checkpoints.load(saved, inherited, self._wrapper.mesh)
        self._load_shared(shared)
        self._open(capsules, saved.world_size)

    def _open(self, raw: dict[int, bytes], old_world_size: int) -> None:
        """A rank that the job did not have before keeps its own random generators."""
        capsules: dict[int, Capsule] = {rank: pickle.loads(data) for rank, data in raw.items()}
        if (own := capsules.get(self._group.rank)) is not None:
            self._contents.load_capsule(own)
        if own is not None and old_world_size == self._group.size:
            self._feed.go_to(own.position)
        else:
            if self._feed.global_batch_size is None and self._group.rank == 0:
                log.warning(
                    "the job had %d ranks and has %d, which changes its global batch. To keep "
                    "that, give the Loader a global_batch_size.",
                    *(old_world_size, self._group.size),
                )
            lists = self._group.to_all([capsule.position for capsule in capsules.values()])
            self._feed.go_to([position for positions in lists for position in positions])
        own = own or self._capsule()._replace(generators=None, loop=self._shared_loop())
        self._given_capsule = own._replace(position=self._feed.loader.state_dict())

    def _note_constants(self) -> None:
        self._contents.constants = {}
        for name, buffer in self._contents.large_buffers().items():
            copy = buffer.detach().to("cpu", copy=True).contiguous()
            self._group.share_first(trees.as_bytes(copy))
            self._contents.constants[name] = copy.to(buffer.device)

    def _confirm(self, version: Version) -> None:
        """A rank may claim the new version only once all its capsules are kept."""
        if self._link is not None and not self._is_sharded:
            self._committed = self._capsule()
            label = Label(version, self._group.rank, self._group.size)
            self._share(label, pickle.dumps(self._committed))
            self._group.any(False)
        self.version = version

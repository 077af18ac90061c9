"""What a coordinator knows of a job's halts under torchrun: who ended a round, how, and when."""

import bisect
from collections.abc import Iterator

from runtime.coordination.state import MACHINE
from runtime.replay.goodput.halts import Halt
from runtime.replay.goodput.stints import JobRecord
from runtime.replay.roles.rounds import Round, add_to_rounds
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import Entry, JournalView
from runtime.wire.pb.rendezvous_events_pb2 import TrainingResumed

_KINDS = ("RoundOpened", "RoundEnded", "TrainerEnded", "NodeLeft", "TrainingResumed")


def with_rounds(view: JournalView, job: JobRecord, halts: list[Halt]) -> list[Halt]:
    """Ties each round's end to its halt. One that broke no loader's stint is a halt of its own."""
    holding = [halt for halt in halts if halt.holds_up_job]
    resumptions, unseen = [halt.resumed_at for halt in holding], []
    for ended_at, ended, following in sorted(_endings(view, job), key=lambda each: each[0]):
        place = bisect.bisect_left(resumptions, ended_at)
        is_in_place = (
            following is not None and following.message.source == TrainingResumed.SURVIVORS
        )
        if place < len(holding) and holding[place].last_seen_at <= ended_at:
            holding[place].rounds.append(ended)
            holding[place].is_in_place = is_in_place
        elif following is not None and is_in_place and job.was_reading_at(ended_at):
            unseen.append(Halt([], _noticed_at(following), following.time, rounds=[ended]))
    for halt in holding:
        if halt.is_in_place:
            halt.stop_at(_struck_at(halt.rounds[0]))
    return sorted([*halts, *unseen], key=lambda halt: halt.stopped_at)


def _endings(view: JournalView, job: JobRecord) -> Iterator[tuple[int, Round, Entry | None]]:
    """Each round that ended, with when, and how training went on in the next."""
    for stream in view.of_role(MACHINE.role):
        for run in job.runs:
            rounds: list[Round] = []
            with view.deferring_problems():
                for entry in stream.find(Search(subjects=[f"run:{run}"], among=_KINDS)):
                    add_to_rounds(rounds, entry)
            for each, following in zip(rounds, [*rounds[1:], None], strict=False):
                if each.ended is not None:
                    yield each.ended.time, each, following.resumed if following else None


def _noticed_at(resumed: Entry) -> float:
    event: TrainingResumed = resumed.message
    seconds = event.gathering_seconds + event.grouping_seconds + event.restoring_seconds
    return resumed.time - 1e6 * seconds


def _struck_at(ended: Round) -> float:
    if (cause := ended.cause) is not None and cause.trainer is not None:
        return cause.trainer.time - 1e6 * cause.trainer.silent_seconds
    if cause is not None and ended.loss is not None:
        return float(ended.loss.message.silent_since)
    assert ended.ended is not None
    return ended.ended.time

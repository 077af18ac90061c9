"""Reading the dispatcher's events that only stock tf.data clients lead to."""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from runtime.replay.roles import bookkeeping
from runtime.replay.roles.data_names import TaskFacts, worker_name
from runtime.replay.roles.rules import Rules
from runtime.replay.roles.story_builder import StoryBuilder
from runtime.replay.storage.view import Entry
from runtime.replay.text.words import brief, counted, first_line, in_quotes
from runtime.wire.pb import dispatcher_events_pb2 as pb


def sentence(event: Message, entry: Entry) -> str | None:
    match event:
        case pb.SplitDrawn():
            return (
                f"Task {event.task} drew split {event.split} of source {event.source}, in "
                f"repetition {event.repetition}{', which a dead task had held' * event.again}"
            )
        case pb.SplitsOrphaned():
            count = sum(splits.stop - splits.start for splits in event.splits)
            work = f"shard {event.shard}" if event.HasField("shard") else counted(count, "split")
            return (
                f"Task {event.task} died on {worker_name(entry.stream, event.worker)} with {work}, "
                f"which the dispatcher {'will issue again' if event.reissued else 'dropped'}"
            )
        case pb.JoinPostponed():
            return (
                f"Task {event.task} is to join the coordinated reads later, at round {event.round}"
            )
        case pb.JoinPromised():
            return f"Reader {event.reader} promised to wait for task {event.task} to join"
        case pb.CompressionDecided():
            switched = "off" if event.disabled else "on"
            return f"Compression of dataset {brief(event.dataset[:12])} was settled as {switched}"
        case pb.JobWarning():
            return f"Job {in_quotes(event.job)} got a warning: {first_line(event.text)}"
    return bookkeeping.sentence(event, entry)


def split_filters(repetition: int | None, split: int) -> dict[str, Callable[[Any], bool]]:
    """Tests for the events that concern one split. A repetition stands for an epoch."""
    return {
        "SplitDrawn": lambda e: e.split == split and repetition in (None, e.repetition),
        "SplitsOrphaned": lambda e: any(each.start <= split < each.stop for each in e.splits),
    }


def tell_split(story: StoryBuilder, entry: Entry, facts: dict[int, TaskFacts]) -> None:
    event = entry.message
    worker = worker_name(entry.stream, facts[event.task].worker)
    story.add(entry)
    if entry.kind == "SplitDrawn":
        outcome = f"went {'again ' * event.again}to {worker}"
    else:
        outcome = f"was {'taken back' if event.reissued else 'dropped'} when {worker} died"
    story.summarise(f"In iteration {event.iteration} it {outcome}")


class StockRules(Rules):
    """Stock clients report nothing that they get, so a dead task's work is all in doubt."""

    kinds = ("SplitsOrphaned", "JobWarning")

    def see(self, entry: Entry, state: Any) -> None:
        event, said = entry.message, entry.sentence()
        if entry.kind == "JobWarning":
            self.audit.add("note", "job-warning", entry, said, f"job:{event.job}")
        elif event.reissued:
            message = f"{said} What it had already sent arrives twice"
            self.audit.add("note", "split-repeated", entry, message, f"task:{event.task}")
        else:
            message = f"{said} What it had yet to send is lost"
            self.audit.add("fault", "split-lost", entry, message, f"task:{event.task}")

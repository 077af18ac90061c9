"""The rounds of one run of torchrun, gathered from its events."""

from dataclasses import dataclass, field

from runtime.coordination import blame
from runtime.replay.storage.view import Entry
from runtime.wire.pb import rendezvous_events_pb2 as pb


@dataclass
class Round:
    opened: pb.RoundOpened
    late: list[str] = field(default_factory=list)
    failures: list[Entry] = field(default_factory=list)  # Of its trainers.
    loss: Entry | None = None  # Of its first node to go silent.
    resumed: Entry | None = None
    ended: Entry | None = None

    @property
    def ends(self) -> list[pb.TrainerEnded]:
        return sorted((entry.message for entry in self.failures), key=blame.in_order_of_blame)

    @property
    def cause(self) -> blame.Cause | None:
        loss = self.loss.message if self.loss else None
        return blame.first_cause(next(iter(self.ends), None), loss)

    def see(self, entry: Entry) -> None:
        match event := entry.message:
            case pb.TrainerEnded() if event.status:
                self.failures.append(entry)
            case pb.NodeLeft() if event.silent_since:
                self.loss = self.loss or entry
            case pb.TrainingResumed():
                self.resumed = entry
            case pb.RoundEnded():
                self.ended = entry


def add_to_rounds(rounds: list[Round], entry: Entry) -> None:
    match event := entry.message:
        case pb.RoundOpened():
            rounds.append(Round(event))
        case pb.NodeJoined() if event.late and rounds:
            rounds[-1].late.append(event.name)
        case _ if number := getattr(event, "round", 0):
            its = next((each for each in reversed(rounds) if each.opened.round == number), None)
            if its is not None:
                its.see(entry)

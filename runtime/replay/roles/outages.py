"""When a server was down. Nothing records the moment of a death, so the journal gives bounds."""

from typing import NamedTuple

from eventstore import journal_pb2 as pb
from eventstore.hosting.ownership import RENEWALS_PER_LEASE
from runtime.replay.storage.view import STOPPED, Entry
from runtime.replay.text.words import duration


class Outage(NamedTuple):
    is_crash: bool
    alive_at: int  # Its last sign of life.
    down_by: int  # When a live server would have given another, or else the restart.
    restarted_at: int
    is_takeover: bool = False  # If not, a commit may have failed, and the process lived on.

    @property
    def length(self) -> str:
        least = duration(self.restarted_at - self.down_by)
        most = duration(self.restarted_at - self.alive_at)
        if least == most:
            return most
        return f"{least} to {most}" if self.down_by < self.restarted_at else f"at most {most}"


def outage_between(last: Entry, start: Entry) -> Outage:
    """`start` is a `ServerStarted`, and `last` the event before it."""
    since = min(last.time, start.time)
    if last.kind == STOPPED:
        return Outage(False, since, since, start.time)
    lease: pb.Lease = start.message.previous_lease
    if not _covers(lease, last) or lease.renewed_at > start.time:  # Then the two clocks disagree.
        return Outage(True, since, start.time, start.time, start.message.HasField("previous_lease"))
    alive_at = max(since, lease.renewed_at)
    pause = 1000 * lease.length_ms // RENEWALS_PER_LEASE
    was_late = alive_at > lease.renewed_at + pause  # It still wrote when a renewal was overdue.
    due = pause + (alive_at if was_late else lease.renewed_at)
    return Outage(True, alive_at, min(due, start.time), start.time, True)


def last_sign_of_life(last: Entry) -> int:
    """Of the server that wrote `last`, the stream's final event."""
    lease = last.stream.lease
    return max(last.time, lease.renewed_at) if _covers(lease, last) else last.time


def _covers(lease: pb.Lease, last: Entry) -> bool:
    """Not if a later owner died before it served, or if release 0.1.0 counted the renewals."""
    ends = lease.renewed_at + 1000 * lease.length_ms
    return lease.epoch == last.record.epoch and last.time <= ends and lease.length_ms > 0

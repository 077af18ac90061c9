"""Sentences for the events that every stream has: a server's starts and stops, and its replies."""

from google.protobuf.message import Message

from eventstore import journal_pb2 as pb
from eventstore.status import Code
from runtime.replay.roles.outages import outage_between
from runtime.replay.storage.view import Entry
from runtime.replay.text.words import brief, first_line


def sentence(event: Message, entry: Entry) -> str | None:
    match event:
        case pb.ServerStarted():
            return _start(event, entry)
        case pb.ServerStopped():
            return "The server stopped cleanly"
        case pb.ClientRegistered():
            return f"Client {event.client} registered"
        case pb.RequestAnswered():
            request = f"Request {event.sequence} of client {event.client}"
            if not event.HasField("error"):
                return f"{request} was answered"
            code = _code_name(event.error.code)
            return f"{request} was refused with {code}: {first_line(event.error.message)}"
    return None


def _code_name(number: int) -> str:
    return next((code.name for code in Code if code == number), f"code {brief(number)}")


def _start(event: pb.ServerStarted, entry: Entry) -> str:
    owner = first_line(event.owner)
    if (last := entry.previous()) is None:
        return f"The server {'re' * (entry.position > 1)}started as {owner}"
    outage = outage_between(last, entry)
    if not outage.is_crash:
        return f"The server restarted as {owner}, {outage.length} after a clean stop"
    why = "a crash or a lost lease" if outage.is_takeover else "a crash or a failed commit"
    return (
        f"The server restarted as {owner} with no clean stop: {why}. "
        f"It was down for {outage.length}"
    )

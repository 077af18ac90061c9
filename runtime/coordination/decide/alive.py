"""Agreeing on who is alive: once every connected member has asked, all get the same answer."""

from collections.abc import Collection, Mapping, Sequence

from google.protobuf.message import Message

from eventstore.machine import Decision
from eventstore.status import Code, StatusError
from runtime.coordination.decide import checks
from runtime.coordination.decide.checks import Caller
from runtime.coordination.errors import verdict
from runtime.coordination.state import Attempt, Members
from runtime.wire.pb import coordination_events_pb2 as pb


def ask(
    attempt: Attempt, caller: Caller, task: str, names: Sequence[str]
) -> Decision[StatusError | None]:
    if caller.call in attempt.alive_answers:
        return Decision([], None)
    checks.connected_task(attempt, caller, task)
    members = checks.members_from(attempt, names)
    if members and task not in members:
        message = f"task {task} asked who is alive among tasks that it is not one of"
        raise verdict(Code.INVALID_ARGUMENT, message)
    calls = attempt.alive_asked.get(members, {})
    if calls.get(task) == caller.call:
        return Decision([], None)
    groups = len(attempt.alive_asked) + (not calls)
    checks.require_room("groups asking who is alive", groups, checks.MAX_OPEN_ROUNDS, "Use fewer.")
    asked = pb.AliveAsked(members=members, task=task, call=caller.call)
    return Decision([asked, *_agreement(attempt, members, calls | {task: caller.call}, ())], None)


def answer(attempt: Attempt, caller: Caller, task: str) -> pb.AliveAgreed | None:
    if caller.call not in attempt.alive_answers:
        checks.connected_task(attempt, caller, task)
    return attempt.alive_answers.get(caller.call)


def agreements_without(attempt: Attempt, leaving: Collection[str]) -> list[Message]:
    """The rounds that were waiting only for tasks that now leave."""
    return [
        event
        for members, calls in attempt.alive_asked.items()
        for event in _agreement(attempt, members, calls, leaving)
    ]


def _agreement(
    attempt: Attempt, members: Members, calls: Mapping[str, int], leaving: Collection[str]
) -> list[Message]:
    alive = []
    for name in members or attempt.tasks:
        if attempt.tasks[name].phase == pb.Task.CONNECTED and name not in leaving:
            if name not in calls:
                return []
            alive.append(name)
    agreed = pb.AliveAgreed(
        members=members,
        alive=alive,
        incarnations=[attempt.tasks[name].incarnation for name in alive],
        calls=[calls[name] for name in alive],
    )
    return [agreed] if alive else []

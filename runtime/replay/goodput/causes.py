"""Why a job halted, and which of its servers were away while it ran."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from runtime.coordination.blame import is_sudden
from runtime.replay.goodput.halts import Halt
from runtime.replay.goodput.stints import JobRecord
from runtime.replay.roles.data_names import DATA_WORKER, earliest
from runtime.replay.roles.outages import last_sign_of_life, outage_between
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import STARTED, STOPPED, Entry, JournalView
from runtime.replay.text.words import brief, first_line, numbered

# A loader's buffers hide a server's absence at first, and take a while to fill again.
_AFTERMATH_MICROS = 5_000_000


class Cause(NamedTuple):
    words: str
    ranks: list[int]
    hosts: list[str]
    event: Entry | None = None


class Absence(NamedTuple):
    """Of a dispatcher or a data worker."""

    cause: Cause
    start: int
    end: int

    @property
    def felt_until(self) -> int:
        return self.end + _AFTERMATH_MICROS


def cause_of(halt: Halt) -> Cause:
    """Of the ways in which its ranks ended, the gravest explains the others."""
    if halt.rounds:
        return _end_of_rounds(halt)
    ended = [each.before for each in halt.breaks]
    failure = next((stint.failure for stint in ended if stint.failure), None)
    if failure is not None:
        blamed = [stint for stint in ended if stint.failure]
        what = f"failed to read its data: {first_line(failure.message.failure.message)}"
    elif blamed := [stint for stint in ended if stint.ending == "silence"]:
        what = "died or went silent"
    elif blamed := [stint for stint in ended if stint.ending == "close"]:
        what = "closed its loader" if len(blamed) == 1 else "closed their loaders"
    else:
        blamed, what = ended, "loaded an earlier state"
    ranks = sorted({stint.loader.rank for stint in blamed})
    who = numbered("Rank", (range(rank, rank + 1) for rank in ranks))
    rest = "" if halt.holds_up_job else ", while the other ranks went on"
    hosts = sorted({stint.loader.host for stint in blamed})
    return Cause(f"{who} {what}{rest}", ranks, hosts, failure)


def _end_of_rounds(halt: Halt) -> Cause:
    """Of the first. A later one ended during the recovery, and adds only who else was lost."""
    first = halt.rounds[0]
    if (cause := first.cause) is None:
        assert first.ended is not None
        reason = first_line(first.ended.message.reason)
        return Cause(f"Round {first.opened.round} ended, since {reason}", [], [], first.ended)
    ends = (end for each in halt.rounds for end in each.ends)
    lost = [end for end in ends if end is cause.trainer or is_sudden(end)]
    ranks, nodes = {end.rank for end in lost}, {end.node for end in lost}
    words = first_line(cause.text[:1].upper() + cause.text[1:])
    if others := sorted(ranks - {cause.trainer.rank} if cause.trainer else ranks):
        words += f". Also lost: {numbered('rank', (range(rank, rank + 1) for rank in others))}"
    event = next((entry for entry in first.failures if entry.message is cause.trainer), first.loss)
    if cause.trainer is None and first.loss is not None:
        nodes.add(first.loss.message.name)
        ranks.update(
            each.before.loader.rank for each in halt.breaks if each.before.ending == "silence"
        )
    return Cause(words, sorted(ranks), sorted({node.rpartition(":")[0] for node in nodes}), event)


def absences(view: JournalView, job: JobRecord) -> Iterator[Absence]:
    workers = {worker for stream in job.dispatchers for worker in earliest(stream).workers}
    lost: dict[str, Entry] = {}
    for entry in view.find(Search(kinds=["WorkerRegistered", "WorkerLost"]), job.dispatchers):
        if entry.kind == "WorkerLost":
            lost[entry.message.worker] = entry
        else:
            workers.add(entry.message.info.worker)
    serving = [stream for stream in view.of_role(DATA_WORKER) if stream.identity in workers]
    for stream in (*job.dispatchers, *serving):
        name, hosts = brief(stream.name), list[str]()
        for start in stream.find(Search(kinds=[STARTED])):
            if last := start.previous():
                outage = outage_between(last, start)
                how = "crashed" if outage.is_crash else "was stopped"
                cause = Cause(f"{name} {how}, and was down for {outage.length}", [], hosts, start)
                yield Absence(cause, outage.alive_at, outage.restarted_at)
            hosts = re.findall(r" on (.+)", start.message.owner)
        verdict, last = lost.get(stream.identity), stream.entry_at(stream.end)
        if verdict and last and last.kind != STOPPED:
            alive_at = last_sign_of_life(last)
            if alive_at < verdict.time:
                cause = Cause(f"{name} was lost, and did not come back", [], hosts, verdict)
                yield Absence(cause, alive_at, verdict.time)

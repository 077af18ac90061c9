"""Reading a journal, live or crashed, with no server running.

    with Journal("perdure.db") as journal:
        for event in journal.events(kind="SessionsCollected", since="1h"):
            print(event.time, event.sentence)
        print(journal.story("job:train").summary)

The names below are public. The modules of this package are not.
"""

from eventstore.errors import JournalError
from runtime.replay.journal import Journal
from runtime.replay.results import Batch, Change, Event, Finding, Goodput, Story

__all__ = ["Batch", "Change", "Event", "Finding", "Goodput", "Journal", "JournalError", "Story"]

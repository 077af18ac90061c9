"""What can go wrong with a journal. Each message is written for the operator who will read it."""


class JournalError(Exception):
    """The journal cannot be used, and trying again will not help."""


class OutageError(JournalError):
    """The database is away or busy. A write that ends this way may still have happened."""


class DiskFullError(OutageError):
    """A write found no space."""

    def __init__(self, journal: str) -> None:
        super().__init__(
            f"the disk that holds {journal} is full. Nothing that was acknowledged is lost. "
            "Free some space, or give a lower --retain to its server or to "
            "`perdure journal compact`."
        )


class CorruptDatabaseError(JournalError):
    """The database itself could not read its pages."""


class OwnedError(JournalError):
    """Another live process owns the stream."""


class DeposedError(JournalError):
    """Another process took the stream from this one."""


class NewerFormatError(JournalError):
    """A newer release wrote something that this one cannot read."""


class OlderFormatError(JournalError):
    """The schema must be upgraded, which a reader never does."""


class PrunedError(JournalError):
    """The history that was asked for has been pruned."""


class ApplyError(Exception):
    """A bug in a machine's `apply` may have left the state half changed."""


class DamageError(JournalError):
    """Stored data is missing, or differs from what was written."""

    def __init__(self, stream: str, position: int, problem: str) -> None:
        super().__init__(
            f"stream {stream!r} is damaged at position {position}: {problem}. "
            "Nothing was overwritten. Restore the journal from a backup; "
            "`perdure replay log` still shows the events before the damage."
        )
        self.stream = stream
        self.position = position
        self.problem = problem

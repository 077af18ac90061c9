"""How much room a stream may take, and how it is shared out so that the stream stays within it.

A stream is at its largest just before a snapshot is published. It then holds

    snapshot │ tail │ snapshot │ tail │ new snapshot │ overrun

and older history too, if `--retain` has room for it. The overrun is what was committed while the
new snapshot was being written, and the old history pruned.
"""

from typing import NamedTuple

DEFAULT_RETAIN_BYTES = 10**9
SLACK_BYTES = 8 << 20  # So that however small the allowance, snapshots are not taken all the time.


class Budget(NamedTuple):
    """In bytes, as `--retain` counts them."""

    tail: int  # The most events between two snapshots.
    overrun: int  # The most on top of that, until the second is done.
    history: int  # The most that is left unpruned after a snapshot.


class Allowance(NamedTuple):
    retain_bytes: int = DEFAULT_RETAIN_BYTES
    slack_bytes: int = SLACK_BYTES

    def size(self, snapshot_bytes: int) -> int:
        """What the stream stays within, but for the slack."""
        return max(self.retain_bytes, 4 * snapshot_bytes)

    def budget(self, snapshot_bytes: int, swelling: float = 1) -> Budget:
        """`swelling` is how many bytes of disk a byte of events may take."""
        retain, slack = self
        limit = max(retain + slack, 3 * snapshot_bytes + max(snapshot_bytes, slack))
        fifth = int((limit - 3 * snapshot_bytes) / swelling / 5)  # Of the room for events.
        # Where there is more room than they need, the rest goes to history.
        tail = min(2 * fifth, max(snapshot_bytes, limit // 10, slack // 4))
        overrun = min(fifth, limit // 10)
        return Budget(tail, overrun, min(retain, limit - snapshot_bytes - tail - overrun))

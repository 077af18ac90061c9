"""How large one message may be."""

from eventstore.status import Code, StatusError

MAX_MESSAGE_BYTES = 1 << 30


def too_large(what: str, size: int) -> StatusError:
    return StatusError(
        Code.RESOURCE_EXHAUSTED,
        f"{what} would take {size:,} bytes, and one message holds under {MAX_MESSAGE_BYTES:,}. "
        "Move it in parts, such as some rows at a time.",
    )

"""What every format of state is checked for."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

from runtime.data.errors import StateError, warn
from runtime.data.loader.skipping import STATE_KEY
from runtime.errors import quoted

NEWEST_FORMAT = 2


def format_of(saved: Any) -> int:
    """Of a state, or of the first in a list."""
    if isinstance(saved, list | tuple):
        if not saved:
            raise StateError("the list of states is empty. Pass all ranks' states of one run.")
        saved = saved[0]
    require(isinstance(saved, Mapping) and "format" in saved, "it has no 'format'")
    require(is_count(saved["format"]) and saved["format"] > 0, "bad 'format'")
    if saved["format"] > NEWEST_FORMAT:
        raise StateError("a newer release of Perdure saved this state. Upgrade to load it.")
    return int(saved["format"])


def keys_of(state: Mapping[str, Any]) -> set[str]:
    """Its format's own. A state of any format may also say what to skip."""
    return state.keys() - {STATE_KEY}


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def require(condition: object, problem: str) -> None:
    if not condition:
        raise StateError(
            f"this is not a loader's state ({problem}). Pass what `state_dict()` returned."
        )


def difference(ours: Mapping[str, str], saved: Any) -> str | None:
    """The first way in which a saved fingerprint is not ours."""
    require(isinstance(saved, Mapping), "bad 'fingerprint'")
    for part, text in ours.items():
        theirs = saved.get(part)
        if not isinstance(theirs, str) or theirs != text:
            shown = repr(theirs) if isinstance(theirs, str) else quoted(theirs)
            return f"its {part} was {shown}, and this loader's is {text!r}"
    return None


def check_fingerprint(ours: Mapping[str, str], saved: Any) -> None:
    if differs := difference(ours, saved):
        raise StateError(
            f"the state is of another dataset: {differs}. Use the same dataset, or start without "
            "this state."
        )


def check_content(content: Mapping[str, str], saved: Mapping[str, Any]) -> None:
    def differs(part: str) -> bool:
        ours, theirs = content.get(part), saved.get(part, "")
        require(isinstance(theirs, str), "bad 'fingerprint'")
        return bool(ours and theirs and ours != theirs)

    if part := next(filter(differs, ("content", "etags")), None):
        raise StateError(
            f"the state is of another dataset: its {part} was {quoted(saved[part])}, and "
            f"this loader's is {content[part]!r}. Use the same data, or start "
            "without this state. If you changed it on purpose, load with strict=False."
        )
    if differs("columns"):
        warn(
            "the state may be of another dataset: the arrays and lists in the source have "
            "other values than when it was saved. If they are only a cache, or you changed "
            "them on purpose, load with strict=False."
        )


def check_one_world(sizes: Collection[int]) -> None:
    if len(sizes) != 1:
        raise StateError(
            f"the list of states mixes the world sizes {sorted(sizes)}. "
            "Pass all ranks' states of one run."
        )


def check_all_ranks(ranks: Collection[int], world_size: int) -> None:
    if len(ranks) < world_size:
        missing = itertools.islice((rank for rank in range(world_size) if rank not in ranks), 8)
        raise StateError(
            f"the list has the states of {len(ranks)} of {world_size} ranks, and lacks rank "
            f"{', '.join(map(str, missing))}. Pass the states of all ranks."
        )


def of_another_rank(theirs: tuple[int, int], ours: tuple[int, int]) -> StateError:
    return StateError(
        f"this is the state of rank {theirs[0]} of {theirs[1]}, and this loader is rank {ours[0]} "
        f"of {ours[1]}. Pass this rank's own state, or the list of all ranks' states."
    )


def warn_out_of_step(behind: tuple[int, Any], ahead: tuple[int, Any]) -> None:
    """Each is a rank and its position."""
    warn(
        f"the ranks' positions are from different steps: rank {behind[0]} had read "
        f"{behind[1].batches:,} batches and was in epoch {behind[1].epoch}, and rank {ahead[0]} "
        f"{ahead[1].batches:,}, in epoch {ahead[1].epoch}. Ranks that wait for each other, as "
        "under DDP, hang when one runs out first. Resume from positions of one step, or "
        'pass uneven="allow" if your ranks need not keep in step.'
    )

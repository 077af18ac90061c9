"""What a role supplies in order to be read. Each module in `roles` makes one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from google.protobuf.message import Message

from eventstore.machine import Machine

if TYPE_CHECKING:
    from runtime.replay.audit import Rules
    from runtime.replay.stories import Telling
    from runtime.replay.streams import Entry


class Edge(NamedTuple):
    """Where something that the report draws as a bar begins or ends."""

    label: str
    ending: str = ""  # Empty where it begins.
    is_trouble: bool = False


@dataclass(frozen=True, kw_only=True)
class Role:
    machine: Machine[Any]
    # An event in words, with no full stop. For None, its fields are listed instead.
    sentence: Callable[[Message, "Entry"], str | None]
    # By type of subject: tells what this role knows of the one with a given name.
    stories: Mapping[str, Callable[["Telling", str], None]] = field(default_factory=dict)
    rules: Sequence[type["Rules"]] = ()
    # State as plain data, for a role whose snapshot would not read well as it is.
    view: Callable[[Any], dict[str, Any]] | None = None
    # By kind. Each gets the event, and the state just before it.
    edges: Mapping[str, Callable[[Any, Any], Iterable[Edge]]] = field(default_factory=dict)

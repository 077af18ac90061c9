"""What a role supplies in order to be read. Each role's module makes one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runtime.replay.roles.rules import Rules
from runtime.replay.roles.story_builder import StoryBuilder
from runtime.replay.storage.view import StreamFormat


class BarEdge(NamedTuple):
    """Where something that the report draws as a bar begins or ends."""

    label: str
    ending: str = ""  # Empty where it begins.
    is_trouble: bool = False


@dataclass(frozen=True, kw_only=True)
class Role(StreamFormat):
    # By type of subject: tells what this role knows of the one with a given name.
    stories: Mapping[str, Callable[[StoryBuilder, str], None]] = field(default_factory=dict)
    rules: Sequence[type[Rules]] = ()
    # State as plain data, for a role whose snapshot would not read well as it is.
    plain_state: Callable[[Any], dict[str, Any]] | None = None
    # By kind. Each gets the event, and the state just before it.
    edges: Mapping[str, Callable[[Any, Any], Iterable[BarEdge]]] = field(default_factory=dict)

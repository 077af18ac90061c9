"""The life of one subject, from every role that knows of it."""

from runtime.replay.queries import subjects
from runtime.replay.results import Story
from runtime.replay.roles import ROLES
from runtime.replay.roles.story_builder import StoryBuilder
from runtime.replay.storage.search import Search
from runtime.replay.storage.view import JournalView


def story(view: JournalView, given: str) -> Story:
    subject = subjects.complete(view, given)
    kind, _, name = subject.partition(":")
    builder = StoryBuilder(view)
    tellers = [role.stories[kind] for role in ROLES.values() if kind in role.stories]
    for tell in tellers:
        tell(builder, name)
    if not tellers:
        for entry in builder.gather(Search(subjects=[subject]), view.streams):
            builder.add(entry)
    if builder.is_empty:
        raise subjects.unknown(view, subject)
    return builder.finish(subject)

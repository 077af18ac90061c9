"""The public interface as facts, a line for each name, so that two releases can be compared.

A later release may add names and facts, and must keep the old ones. The exception is a fact that
starts with `!`, which is a demand on callers: that may go, and may never be added.
"""

import enum
import importlib
import inspect
import itertools
import pkgutil
from pathlib import Path

import click

import runtime
from eventstore import journal_pb2
from eventstore.replies import BOOKKEEPING
from runtime.replay.roles import ROLES
from runtime.tools.main import perdure
from runtime.wire import pb
from runtime.wire.calls import Method

PACKAGES = (
    *("runtime.coordination", "runtime.data", "runtime.replay"),
    *("runtime.sessions", "runtime.training"),
)
DEMAND = "!"
# Users get these from a call, so their constructors are private.
HANDED_OUT = {
    *("Batch", "Change", "Dataset", "Event", "Finding", "LogEntry", "Node"),
    *("PartialRun", "Roster", "SessionInfo", "Step", "Story", "TaskStatus", "Variable"),
}


def current():
    lines = [*_python(), *_command("perdure", perdure), *_calls(), *_messages(), *_events()]
    return {name: list(facts) for name, facts in sorted(lines, key=lambda line: line[0])}


def write(interface, path):
    lines = (f"{name}: {' '.join(facts)}".rstrip() for name, facts in interface.items())
    path.write_text("".join(f"{line}\n" for line in lines))


def read(path):
    lines = (line.partition(":") for line in path.read_text().splitlines())
    return {name: facts.split() for name, _, facts in lines}


def breaks(released, now):
    """Each way in which a program that was written against `released` could fail now."""
    for name, facts in released.items():
        if name not in now:
            yield f"{name} is gone"
            continue
        lost, added = set(facts) - set(now[name]), set(now[name]) - set(facts)
        yield from (f"{name} has lost {f}" for f in sorted(lost) if not f.startswith(DEMAND))
        yield from (f"{name} now requires {f[1:]}" for f in sorted(added) if f.startswith(DEMAND))


def _python():
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            yield from _exported(f"{package.__name__}.{name}", getattr(package, name))


def _exported(name, value):
    if not inspect.isclass(value):
        yield name, parameters(value)
    elif issubclass(value, enum.Enum):
        yield name, [f"{member.name}={member.value}" for member in value]
    else:
        has_signature = inspect.isfunction(value.__init__) or inspect.isfunction(value.__new__)
        yield name, parameters(value) if has_signature and value.__name__ not in HANDED_OUT else ()
        ours = [base for base in value.__mro__ if base.__module__.startswith(("runtime", "event"))]
        members = {m for base in ours for m in (*vars(base), *inspect.get_annotations(base))}
        for member in (m for m in members if not m.startswith("_")):
            found = getattr(value, member, None)
            yield f"{name}.{member}", parameters(found) if inspect.isroutine(found) else ()


def parameters(function):
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(given):
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield "*"
        elif parameter.kind is parameter.VAR_KEYWORD:
            yield "**"
        else:
            is_named = parameter.kind is parameter.KEYWORD_ONLY
            yield parameter.name if is_named else f"{parameter.name}@{place}"
            if parameter.default is parameter.empty:
                yield DEMAND + parameter.name


def _command(name, command):
    yield name, _options(command)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for part in command.list_commands(context):
            yield from _command(f"{name} {part}", command.get_command(context, part))


def _options(command):
    places = itertools.count()
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            names = [f"argument@{next(places)}"]
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
        yield from names
        yield from (f"{names[0]}={choice}" for choice in getattr(parameter.type, "choices", ()))
        if parameter.envvar:
            yield f"${parameter.envvar}"
        if parameter.required:
            yield DEMAND + names[0]


def _calls():
    folder = Path(runtime.__file__).parent
    for path in [*folder.rglob("*methods.py"), folder / "wire/calls.py"]:
        name = ".".join(path.relative_to(folder.parent).with_suffix("").parts)
        for method in vars(importlib.import_module(name)).values():
            if isinstance(method, Method):
                takes, gives = (m.DESCRIPTOR.full_name for m in (method.request, method.response))
                yield method.path, [f"takes={takes}", f"gives={gives}"]


def _messages():
    names = (module.name for module in pkgutil.iter_modules(pb.__path__))
    for module in (journal_pb2, *(importlib.import_module(f"{pb.__name__}.{n}") for n in names)):
        file = module.DESCRIPTOR
        yield from _types(file.message_types_by_name.values(), file.enum_types_by_name.values())


def _types(messages, enums):
    for kind in enums:
        yield kind.full_name, [f"{value.name}={value.number}" for value in kind.values]
    for kind in messages:
        yield kind.full_name, map(_field, kind.fields)
        yield from _types(kind.nested_types, kind.enum_types)


def _field(field):
    """As the wire and the journal know it: by its number and its type, whatever its name."""
    named = field.message_type or field.enum_type
    return f"{field.number}={named.name if named else field.type}{'[]' * field.is_repeated}"


def _events():
    for machine in (BOOKKEEPING, *(role.machine for role in ROLES.values())):
        yield f"events of {machine.role}", sorted(machine.kinds)

"""A machine for tests: pages of lines. An event that is lost or doubled shows in its state."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from eventstore.machine import Decision, Machine
from eventstore.status import Code, StatusError

_Field = descriptor_pb2.FieldDescriptorProto


def define(name, /, **fields):
    """A protobuf message class. Each field is `str`, `int` or `list` (of strings)."""
    file = descriptor_pb2.FileDescriptorProto(name="notebook.proto", syntax="proto3")
    message = file.message_type.add(name=name)
    for number, (field, kind) in enumerate(fields.items(), 1):
        message.field.add(
            name=field,
            number=number,
            type=_Field.TYPE_INT64 if kind is int else _Field.TYPE_STRING,
            label=_Field.LABEL_REPEATED if kind is list else _Field.LABEL_OPTIONAL,
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


Written = define("Written", page=str, line=str, padding=str)  # Padding grows history, not state.
TornOut = define("TornOut", page=str)
Page = define("Page", name=str, lines=list)
Count = define("Count", lines=int)


def make_machine(page=Page, **extra_fields):
    machine = Machine(
        role="notebook",
        initial=dict,
        snapshot_part=page,
        capture=lambda state: [page(name=n, lines=state[n], **extra_fields) for n in sorted(state)],
        restore=lambda parts: {part.name: list(part.lines) for part in parts},
    )

    @machine.applies(Written, lambda event: [f"page:{event.page}"])
    def written(state, event):
        state.setdefault(event.page, []).append(event.line)

    @machine.applies(TornOut, lambda event: [f"page:{event.page}"])
    def torn_out(state, event):
        del state[event.page]

    return machine


NOTEBOOK = make_machine()


def write(state, request, now):
    return Decision([request], Count(lines=len(state.get(request.page, ())) + 1))


def tear_out(state, request, now):
    if request.page not in state:
        raise StatusError(Code.NOT_FOUND, f"no page {request.page!r}", {"test/page": b"missing"})
    return Decision([request], Count(lines=len(state[request.page])))


def copy(state):
    return {name: list(lines) for name, lines in state.items()}

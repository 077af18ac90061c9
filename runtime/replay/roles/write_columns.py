"""The writes of many steps at once, as columns, with no Python work for each step.

Protobuf merges messages that are parsed end to end, and appends to their repeated fields. So
here `writes` is read as one message, in which every value is repeated.
"""

import itertools
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from runtime.wire import tensors
from runtime.wire.pb import graphs_journal_pb2 as pb
from runtime.wire.pb.core_pb2 import TensorProto

_Field = descriptor_pb2.FieldDescriptorProto
_FLOAT_WIDTHS = {tensors.number_of(np.dtype(f"<f{width}")): width for width in (4, 8)}
_INTEGERS = {tensors.number_of(np.dtype(f"<i{width}")) for width in (4, 8)}


def _columns_message() -> Any:
    numbers, strings = _Field.TYPE_UINT64, _Field.TYPE_BYTES
    shapes: dict[Any, dict[str, Any]] = {
        pb.StepCommitted: {"writes": pb.Write},
        pb.Write: {
            "variable": pb.VariableName,
            "value": TensorProto,
            "rows": strings,
            "updates": numbers,
        },
        pb.VariableName: {"name": strings, "container": strings, "session": strings},
        TensorProto: {"dtype": numbers, "tensor_content": strings},
    }
    file = descriptor_pb2.FileDescriptorProto(name="columns.proto")
    for original, fields in shapes.items():
        message = file.message_type.add(name=original.DESCRIPTOR.name)
        for name, kind in fields.items():
            number = original.DESCRIPTOR.fields_by_name[name].number
            field = message.field.add(name=name, number=number)
            if kind in shapes:
                field.label, field.type = _Field.LABEL_OPTIONAL, _Field.TYPE_MESSAGE
                field.type_name = f".{kind.DESCRIPTOR.name}"
            else:
                field.label, field.type = _Field.LABEL_REPEATED, kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("StepCommitted"))


_Columns = _columns_message()


def is_plainly_finite(dtype: int, content: bytes) -> bool:
    """Without NumPy, which costs more than the rest: NaN and infinity fill a float's top byte."""
    if (width := _FLOAT_WIDTHS.get(dtype)) is None:
        return dtype in _INTEGERS
    tops = content[width - 1 :: width]
    return bool(tops) and 0x7F not in tops and 0xFF not in tops


def are_finite_updates(steps: list[bytes], name: str, *, allow_rows: bool) -> bool:
    """Whether each serialized step updates a shared variable to finite numbers. Errs towards no."""
    writes = _Columns.FromString(b"".join(steps)).writes
    variable, value = writes.variable, writes.value
    if variable.container or variable.session or (writes.rows and not allow_rows):
        return False
    # A value at its default is not stored, and would leave the columns out of step.
    columns = variable.name, writes.updates, value.dtype, value.tensor_content
    if len(set(map(len, columns))) > 1:
        return False
    is_ours = list(map(name.encode(errors="surrogatepass").__eq__, variable.name))
    dtypes = set(itertools.compress(value.dtype, is_ours))
    content = b"".join(itertools.compress(value.tensor_content, is_ours))
    is_uniform = sum(is_ours) == len(steps) and len(dtypes) == 1
    return is_uniform and is_plainly_finite(min(dtypes), content)

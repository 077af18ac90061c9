"""Arrow's columns as plain values, with nothing lost. docs/corpora.md has the table."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types


def rows_of(batch: Any) -> list[dict[str, Any]]:
    names, columns = batch.schema.names, [_values(column) for column in batch.columns]
    if len(names) == 1:  # As for a corpus, where `zip` would cost as much as all the rest.
        return [{names[0]: value} for value in columns[0]]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _values(column: Any) -> list[Any]:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        values = _values(column.storage)
        if isinstance(kind, pa.FixedShapeTensorType) and not kind.permutation:
            return [v.reshape(kind.shape) if isinstance(v, np.ndarray) else v for v in values]
        return values
    if types.is_dictionary(kind):
        return _values(column.dictionary_decode())
    if types.is_struct(kind):
        names, fields = [field.name for field in kind], map(_values, column.flatten())
        values = [dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True)]
    elif types.is_map(kind):
        # As pairs, since a key may come twice.
        pairs = list(zip(*map(_values, column.values.flatten()), strict=True))
        offsets = column.offsets.to_pylist()
        values = [pairs[offsets[row] : offsets[row + 1]] for row in range(len(column))]
    elif types.is_nested(kind):
        values = _lists(column)
    elif types.is_temporal(kind):
        values = list(_times(column))
    elif types.is_float16(kind):
        values = column.to_numpy(zero_copy_only=False).tolist()
    else:
        return list(column.to_pylist())
    if column.null_count:
        for row in np.flatnonzero(column.is_null().to_numpy(zero_copy_only=False)):
            values[row] = None
    return values


def _lists(column: Any) -> list[Any]:
    items = column.flatten()
    lengths = column.value_lengths().fill_null(0).to_numpy()
    stops = lengths.cumsum()
    bounds = list(zip((stops - lengths).tolist(), stops.tolist(), strict=True))
    kind = items.type
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        values = _values(items)
        return [values[start:stop] for start, stop in bounds]
    if not items.null_count:
        numbers = items.to_numpy(zero_copy_only=False, writable=True)
        return [numbers[start:stop] for start, stop in bounds]
    # No array of numbers can hold a null.
    rows = (items[start:stop] for start, stop in bounds)
    return [
        _values(row) if row.null_count else row.to_numpy(zero_copy_only=False, writable=True)
        for row in rows
    ]


def _times(column: Any) -> Any:
    """NumPy's types, since Python's own stop at microseconds and at the year 9999."""
    kind = column.type
    ticks = column.view(pa.int32() if kind.bit_width == 32 else pa.int64()).fill_null(0)
    unit = getattr(kind, "unit", "D" if types.is_date32(kind) else "ms")
    is_instant = types.is_timestamp(kind) or types.is_date(kind)
    return ticks.to_numpy().astype(f"{'datetime64' if is_instant else 'timedelta64'}[{unit}]")

"""pandas frames as tables: above all, what becomes of the index."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from pennon import _blob_input, _dicts
from pennon._target import Target


def tables(frame: Any, target: Target) -> Iterator[pa.Table]:
    if _blob_input.has_blobs(target.schema):
        yield from _dicts.from_columns(dict(frame), target)
        return
    for shape, rows in _dicts.groups(frame, target):
        part = frame if rows is None else frame.iloc[rows]
        if target.schema is None:
            yield pa.Table.from_pandas(part, preserve_index=_stores_index(frame, target.table))
        else:
            levels = {(name, None) for name in frame.index.names if name not in frame.columns}
            schema = _dicts.narrowed(target.schema, shape and shape | levels)
            yield pa.Table.from_pandas(part, schema)


def _stores_index(frame: Any, table: pa.Schema | None) -> bool | None:
    """Whether the index becomes columns. `None` leaves it to pyarrow, which stores any but a range.

    A range is only noted in the metadata, where it would not outlast an append or a delete.
    """
    names = [None if name in frame.columns else name for name in frame.index.names]
    if table is None:
        return True if any(name is not None for name in names) else None
    stored = [f"__index_level_{at}__" if n is None else str(n) for at, n in enumerate(names)]
    if set(stored) <= set(table.names):
        return True
    # What a filter or a shuffle leaves of the rows' positions is no data, nor is a column's copy.
    is_spare = all(name is None for name in names) and (
        frame.index.dtype.kind in "iu" or None not in frame.index.names
    )
    return False if is_spare else None

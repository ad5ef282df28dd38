"""Whatever users hand to a write, as a schema and an iterator of pyarrow batches."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from pennon import _blob_input
from pennon.errors import SchemaMismatchError

Stream = tuple[pa.Schema, Iterator[pa.RecordBatch]]


def stream(data: Any, schema: pa.Schema | None = None) -> Stream:
    """The rows of `data`, converted to `schema` if there is one. A stream is not read ahead."""
    schema = None if schema is None else _blob_input.for_values(schema)
    found, batches = _open(data, schema)
    if schema is None:
        return found, batches
    return schema, (_converted(batch, schema) for batch in batches)


def one_batch(data: Any, schema: pa.Schema | None = None) -> pa.RecordBatch:
    """All the rows of `data` together."""
    schema, batches = stream(data, schema)
    parts = list(batches) or [pa.RecordBatch.from_pylist([], schema)]
    return parts[0] if len(parts) == 1 else pa.concat_batches(parts)


def _is(data: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _open(data: Any, schema: pa.Schema | None) -> Stream:
    if isinstance(data, pa.RecordBatch):
        return data.schema, iter([data])
    if _is(data, "pandas", "DataFrame") and not _blob_input.has_blobs(schema):
        data = pa.Table.from_pandas(data, schema)
    elif _is(data, "pandas", "DataFrame") or isinstance(data, Mapping):
        data = pa.Table.from_pydict(_blob_input.columns(dict(data), schema), schema)
    elif isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        data = _from_rows(data, schema)
    elif _is(data, "polars", "LazyFrame"):
        return _open(data.collect_batches(), schema)
    elif _is(data, "duckdb", "DuckDBPyConnection"):
        data = data.to_arrow_reader()
    elif _is(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner()
    if isinstance(data, pa.Table):
        return data.schema, iter(data.to_batches())
    if _is(data, "pennon._scanner", "LanceScanner"):
        data = data._for_writing()
    if _is(data, "pyarrow.dataset", "Scanner") or _is(data, "pennon._scanner", "LanceScanner"):
        return data.projected_schema, data.to_batches()
    if isinstance(data, pa.RecordBatchReader):
        return data.schema, iter(data)
    if hasattr(data, "__arrow_c_stream__"):
        return _open(pa.RecordBatchReader.from_stream(data), schema)
    if hasattr(data, "__arrow_c_array__"):
        return _open(pa.record_batch(data), schema)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes):
        return _from_parts(iter(data), schema)
    raise TypeError(
        f"cannot write a {type(data).__name__}; give an Arrow table, batch or stream, a pandas or "
        "Polars frame, a dict of columns, a list of dicts or an iterator of batches"
    )


def _from_rows(rows: Any, schema: pa.Schema | None) -> pa.Table:
    if schema is not None:
        columns = {name: [row.get(name) for row in rows] for name in schema.names}
        return pa.Table.from_pydict(_blob_input.columns(columns, schema), schema)
    # pyarrow would look at the first row alone, and drop the keys that only later ones have.
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [row.get(name) for row in rows] for name in names})


def _from_parts(parts: Iterator[Any], schema: pa.Schema | None) -> Stream:
    """Each part is a batch, or anything else that can be written."""
    streams = (_open(part, schema) for part in parts)
    if schema is None:
        first = next(streams, None)
        if first is None:
            raise ValueError("there are no batches to take a schema from; give schema=")
        return first[0], itertools.chain(first[1], _joined(streams))
    return schema, _joined(streams)


def _joined(streams: Iterator[Stream]) -> Iterator[pa.RecordBatch]:
    for _, batches in streams:
        yield from batches


def _converted(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if batch.schema == schema:
        return batch
    if sorted(batch.schema.names) != sorted(schema.names):
        raise SchemaMismatchError(
            f"the data has the columns {batch.schema.names}, but schema= has {schema.names}"
        )
    columns = []
    for field in schema:
        column = batch.column(field.name)
        try:
            column = _blob_input.converted(column, field)
            columns.append(column if column.type == field.type else column.cast(field.type))
        except pa.ArrowException as error:
            raise SchemaMismatchError(
                f"column {field.name!r} is {column.type}, and cannot become the {field.type} "
                f"of schema=: {error}"
            ) from error
    return pa.RecordBatch.from_arrays(columns, schema=schema)

"""Whatever users hand to a write, as a schema and an iterator of pyarrow batches."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from pennon import _batching, _blob_input, _dicts, _frames, _models
from pennon._target import FindSchema, Target, new_table
from pennon._values import is_instance
from pennon.errors import InvalidInputError, SchemaMismatchError

# A batch may differ from the schema as far as an append may differ from its table.
Stream = tuple[pa.Schema, Iterator[pa.RecordBatch]]

# Rows that come one by one are gathered up to either of these.
_BATCH_ROWS = 65_536
_BATCH_BYTES = 32 << 20


def stream(
    data: Any, schema: pa.Schema | None = None, table: FindSchema = new_table, partial: bool = False
) -> Stream:
    """The rows of `data`, converted to `schema` if there is one. A stream is not read ahead.

    `table` and `partial` are those of a `Target`.
    """
    schema = None if schema is None else _blob_input.for_values(schema)
    found, batches = _open(data, Target(schema, table, partial))
    if schema is None:
        return found, batches
    if not partial:
        return schema, (_converted(batch, schema) for batch in batches)

    def part_for(given: pa.Schema) -> pa.Schema:
        return _dicts.narrowed(schema, _dicts.shape_of(given))

    return part_for(found), (_converted(batch, part_for(batch.schema)) for batch in batches)


def one_batch(
    data: Any, schema: pa.Schema | None = None, table: FindSchema = new_table
) -> pa.RecordBatch:
    """All the rows of `data` together."""
    schema, batches = stream(data, schema, table)
    parts = list(batches) or [pa.RecordBatch.from_pylist([], schema)]
    return _batching.joined(parts, _batching.widened)[0]


def _open(data: Any, target: Target) -> Stream:
    if isinstance(data, pa.RecordBatch):
        return data.schema, iter([data])
    if isinstance(data, pa.Table):
        # Even without rows, a dictionary has its categories.
        batches = data.to_batches() or [_no_rows(data)]
        return data.schema, iter(batches)
    if is_instance(data, "pandas", "DataFrame"):
        return _joined(_frames.tables(data, target), target)
    if any(is_instance(data, "datasets", name) for name in ("Dataset", "IterableDataset")):
        return _from_hugging_face(data, target)
    if any(is_instance(data, "datasets", name) for name in ("DatasetDict", "IterableDatasetDict")):
        raise InvalidInputError(f"this has the splits {list(data)}; write one of them")
    if _models.is_model(data):
        return _open([data], target)
    if isinstance(data, Mapping):
        if _dicts.is_row(data, target):
            return _joined(_dicts.from_rows([data], target), target)
        return _joined(_dicts.from_columns(data, target), target)
    if _is_list_of_rows(data, target):
        return _joined(_dicts.from_rows(data, target), target)
    if is_instance(data, "polars", "LazyFrame"):
        return _open(data.collect_batches(), target)
    if is_instance(data, "duckdb", "DuckDBPyConnection"):
        data = data.to_arrow_reader()
    elif is_instance(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner()
    if is_instance(data, "pennon._scanner", "LanceScanner"):
        data = data._for_writing()
        return data.projected_schema, data.to_batches()
    if is_instance(data, "pyarrow.dataset", "Scanner"):
        return data.projected_schema, data.to_batches()
    if isinstance(data, pa.RecordBatchReader):
        return data.schema, iter(data)
    if hasattr(data, "__arrow_c_stream__"):
        return _open(pa.RecordBatchReader.from_stream(data), target)
    if hasattr(data, "__arrow_c_array__"):
        return _open(pa.record_batch(data), target)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes):
        return _joined(_parts(iter(data), target), target)
    raise TypeError(
        f"cannot write a {type(data).__name__}; give an Arrow table, batch or stream, a pandas or "
        "Polars frame, a dict of columns, or a list or an iterator of dicts, of Pydantic models or "
        "of batches"
    )


def _no_rows(table: pa.Table) -> pa.RecordBatch:
    columns = [c.chunk(0) if c.num_chunks else pa.nulls(0, c.type) for c in table.columns]
    return pa.RecordBatch.from_arrays(columns, schema=table.schema)


def _is_list_of_rows(data: Any, target: Target) -> bool:
    if not (isinstance(data, list | tuple) and data and isinstance(data[0], Mapping)):
        return False
    return _dicts.is_row(data[0], target, arrays_settle=False) is not False


def _from_hugging_face(data: Any, target: Target) -> Stream:
    """Its own iteration gives decoded rows. This keeps its order, after a shuffle or a filter."""
    tables = data.with_format("arrow").iter(batch_size=1000)
    if is_instance(data, "datasets", "Dataset"):
        return data.data.schema, (batch for table in tables for batch in table.to_batches())
    return _joined(tables, target)


def _parts(items: Iterator[Any], target: Target) -> Iterator[Any]:
    """The items of an iterator, with its dicts or models made into tables."""
    for first in itertools.islice(items, 1):
        if _models.is_model(first):
            yield from _gathered(*_models.as_rows(first, items, target), are_rows=True)
        else:
            items = itertools.chain(iter([first]), items)
            del first  # It may be a large batch.
            yield from _gathered(items, target, are_rows=None)


def _gathered(items: Iterator[Any], target: Target, are_rows: bool | None) -> Iterator[Any]:
    rows: list[Mapping[str, Any]] = []
    size, typed = 0, None
    for item in items:
        if isinstance(item, pa.RecordBatch | pa.Table) and target.schema is None:
            typed = item.schema if typed is None else typed
            if item.schema != typed:
                raise SchemaMismatchError(
                    f"a batch has the schema\n{item.schema}\nbut its stream has\n{typed}"
                )
        if isinstance(item, Mapping) and not are_rows:
            are_rows = _are_rows(item, target, are_rows)
        is_row = are_rows and isinstance(item, Mapping)
        if is_row:
            rows.append(dict(item))  # A generator may fill the same dict again.
            size += sum(map(_rough_size, item.values()))
        if rows and (not is_row or len(rows) == _BATCH_ROWS or size >= _BATCH_BYTES):
            yield from _dicts.from_rows(rows, target)
            rows, size = [], 0
        if not is_row:
            yield from _dicts.from_columns(item, target) if isinstance(item, Mapping) else [item]
    if rows:
        yield from _dicts.from_rows(rows, target)


def _are_rows(item: Mapping[str, Any], target: Target, before: bool | None) -> bool:
    verdict = _dicts.is_row(item, target)
    if verdict is not None:
        return verdict
    if before is not None:
        return before
    raise InvalidInputError(
        f"a dict of nothing but lists, as this one with the keys {list(item)[:10]}, could be one "
        "row or a batch of columns; give schema=, or yield pa.table(...) for a batch and a list "
        "of dicts for rows"
    )


def _rough_size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_rough_size, value.values()))
    if isinstance(value, list | tuple) and value:
        return len(value) * (8 + _rough_size(value[0]))
    return getattr(value, "nbytes", None) or sys.getsizeof(getattr(value, "data", None) or value)


def _joined(parts: Iterator[Any], target: Target) -> Stream:
    """Each part is a batch, or anything else that can be written."""
    if target.schema is not None and not target.partial:
        return target.schema, (batch for part in parts for batch in _open(part, target)[1])
    first = next(parts, None)
    if first is None:
        if target.schema is None:
            raise ValueError("there are no batches to take a schema from; give schema=")
        return target.schema, iter([])
    schema, batches = _open(first, target)
    target.begin_with(schema)
    rest = (batch for part in parts for batch in _open(part, target)[1])
    return schema, itertools.chain(batches, rest)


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

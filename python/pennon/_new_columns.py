"""The many things that can be given as new columns, for a table or for one of its fragments."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pennon import _input, _pennon
from pennon._arguments import at_least
from pennon._target import new_columns
from pennon.udf import BatchUDF


@dataclass
class Addition:
    expressions: list[tuple[str, str]] | None = None
    # With what it reads, and in batches of how many rows.
    function: tuple[Callable[..., Any], _pennon.Projection, int | None] | None = None
    rows: _input.Stream | None = None
    # By which `rows` are matched with the table's.
    keys: tuple[str, str] | None = None
    # Of the function's results; by itself, of columns that are all null.
    schema: pa.Schema | None = None


def joined(data: Any, left_on: str, right_on: str | None, schema: pa.Schema | None) -> Addition:
    keys = left_on, right_on or left_on
    return Addition(rows=_input.stream(data, schema, new_columns), keys=keys)


@contextmanager
def addition(
    table: _pennon.Table,
    fragment: int | None,
    transforms: Any,
    read_columns: Sequence[str] | None,
    reader_schema: pa.Schema | None,
    batch_size: int | None,
    blob_handling: str | None,
) -> Iterator[Addition]:
    """Of the arguments of `add_columns`. A checkpoint is cleared when the block succeeds."""
    at_least(1, batch_size=batch_size)
    if isinstance(transforms, pa.Field):
        transforms = [transforms]
    if blob_handling is not None and not callable(transforms):
        raise ValueError("blob_handling says what a function is given, and there is none")
    if isinstance(transforms, pa.Schema) or _is_list_of(pa.Field, transforms):
        yield Addition(schema=pa.schema(transforms))
    elif isinstance(transforms, Mapping) and _is_list_of(str, list(transforms.values())):
        yield Addition(expressions=list(transforms.items()))
    elif not callable(transforms):
        yield Addition(rows=_input.stream(transforms, reader_schema, new_columns))
    else:
        udf = transforms if isinstance(transforms, BatchUDF) else BatchUDF(transforms)
        read, schema = _pennon.Projection(read_columns, blobs=blob_handling), udf.output_schema

        def compute(batch: pa.RecordBatch) -> pa.RecordBatch:
            return _input.one_batch(udf(batch), schema, new_columns)

        source: Any = nullcontext(compute)
        if udf.checkpoint_file is not None:
            from pennon._checkpoint import resuming

            # The time tells a table from an earlier one in the same place.
            [(version, time, *_)] = _pennon.History(table).versions([table.version])
            job = table.uri, version, time, read_columns, batch_size, blob_handling, str(schema)
            digest = hashlib.sha256(repr(job).encode()).hexdigest()
            source = resuming(udf.checkpoint_file, digest, fragment, compute)
        with source as function:
            yield Addition(function=(function, read, batch_size), schema=schema)


def _is_list_of(kind: type, items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(i, kind) for i in items)

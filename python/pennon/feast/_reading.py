"""Handing DuckDB only the columns, the span of time and the entities that a retrieval needs.

They are read into memory, where the join would hold them anyway. Given a stream, DuckDB would take
it for one row, and build its hash table on the wrong side.
"""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any

import ibis
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from feast.feature_view import FeatureView
from feast.infra.offline_stores.offline_utils import infer_event_timestamp_from_entity_df
from feast.repo_config import RepoConfig

from pennon.errors import InvalidInputError
from pennon.feast._columns import is_list, with_blobs_as_bytes
from pennon.feast._source import LanceSource, open_source, stored_name

# Beyond these a bound excludes nothing, and may not fit a column of nanoseconds.
_EARLIEST = datetime(1700, 1, 1, tzinfo=timezone.utc)
_LATEST = datetime(2200, 1, 1, tzinfo=timezone.utc)
# Each batch pays for hashing the entities' keys again.
_BATCH_ROWS = 1 << 18
# Integer keys within a span this short are looked up in a table, which is quicker than hashing.
_DENSE_KEYS = 1 << 20

# Views whose retrievals are gone. A finalizer may run in the middle of a query, so it only notes
# the view, and the next read drops it.
_unused: list[tuple[Any, str]] = []


@dataclass
class Need:
    """What to read from one source, by the table's own column names. `None` is no bound."""

    columns: set[str]
    timestamp: str
    start: datetime | None
    end: datetime | None
    keys: dict[str, pd.Series] = field(default_factory=dict)


def needs_of(
    views: Iterable[FeatureView], refs: list[str], entities: pd.DataFrame
) -> dict[int, Need]:
    """What a point-in-time join needs from each source, by the source's `id`."""
    event_time = infer_event_timestamp_from_entity_df(dict(entities.dtypes))
    times = pd.to_datetime(entities[event_time], utc=True).dropna().dt.floor("us")
    first, last = (
        (times.min().to_pydatetime(), times.max().to_pydatetime()) if len(times) else (None, None)
    )
    needs: dict[int, Need] = {}
    for view in views:
        source = view.batch_source
        if not isinstance(source, LanceSource):
            continue
        prefix = f"{view.projection.name_to_use()}:"
        names = [ref.removeprefix(prefix) for ref in refs if ref.startswith(prefix)]
        names += [column.name for column in view.entity_columns]
        names += [source.timestamp_field, source.created_timestamp_column]
        start = first - min(view.ttl, first - _EARLIEST) if first and view.ttl else None
        timestamp = stored_name(source, source.timestamp_field)
        need = Need({stored_name(source, name) for name in names if name}, timestamp, start, last)
        if other := needs.get(id(source)):
            need.columns |= other.columns
            need.start = min(start, other.start) if start and other.start else None
        else:
            joined = view.projection.join_key_map or {c.name: c.name for c in view.entity_columns}
            need.keys = {
                stored_name(source, own): entities[theirs]
                for own, theirs in joined.items()
                if theirs in entities
            }
        needs[id(source)] = need
    return needs


def read(source: LanceSource, config: RepoConfig, need: Need) -> Any:
    """An ibis table of at least the rows needed."""
    while _unused:
        connection, view = _unused.pop()
        connection.unregister(view)
    backend, view = ibis.get_backend(), f"pennon_{uuid.uuid4().hex}"
    backend.con.register(view, _rows(source, config, need))
    table = backend.table(view)
    weakref.finalize(table.op(), _unused.append, (backend.con, view))
    return table


def _rows(source: LanceSource, config: RepoConfig, need: Need) -> pa.Table:
    opened = open_source(source, config)
    stored = opened[1].schema if opened else pa.schema(source.schema)
    if missing := sorted(need.columns - set(stored.names)):
        raise InvalidInputError(f"source {source.name!r} has no column {missing[0]!r}")
    columns = [name for name in stored.names if name in need.columns]
    stored = pa.schema(map(stored.field, columns))
    shown = with_blobs_as_bytes(stored)
    rows = shown.empty_table()
    if opened:
        table, has_blobs = opened[1], shown != stored
        wanted = {
            name: _values(need.keys[name], stored.field(name).type)
            for name in need.keys.keys() & columns
        }
        condition = _during(stored, need)
        indexed = {name for index in table.describe_indices() for name in index.field_names}
        for name in wanted.keys() & indexed:
            if (values := wanted[name]) is not None:
                among = pc.field(name).isin(values)
                condition = among if condition is None else condition & among
        scanner = table.scanner(
            columns, condition, batch_size=_BATCH_ROWS, with_row_address=has_blobs
        )
        rows = pa.Table.from_batches(
            (_with_keys(batch, wanted) for batch in scanner.to_batches()), scanner.projected_schema
        )
        if has_blobs:  # Only now, for the entities that were asked about.
            rows = table.take_addresses(rows["_rowaddr"], columns, blob_handling="all_binary")
    return rows.cast(pa.schema(map(_for_duckdb, rows.schema)), safe=False)


def _for_duckdb(field: pa.Field) -> pa.Field:
    """DuckDB has no float16, and ibis would turn zoned nanoseconds into text. Feast's other stores
    return vectors as plain lists."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_for_duckdb, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(kind.key_field, _for_duckdb(kind.item_field))
    elif pa.types.is_timestamp(kind) and kind.tz and kind.unit == "ns":
        kind = pa.timestamp("us", kind.tz)
    elif is_list(kind):
        item = _for_duckdb(kind.value_field)
        kind = pa.large_list(item) if pa.types.is_large_list(kind) else pa.list_(item)
    return field.with_type(pa.float32() if kind == pa.float16() else kind)


def _values(keys: pd.Series, kind: pa.DataType) -> pa.Array | None:
    """The distinct `keys` as a column of `kind` has them; `None` if DuckDB must compare them."""
    try:
        values = pa.array(keys.drop_duplicates())
        integers = pa.types.is_integer(kind) and pa.types.is_integer(values.type)
        texts = {kind, values.type} <= {pa.string(), pa.large_string()}
        return values.cast(kind) if integers or texts else None
    except (pa.ArrowException, OverflowError):
        return None


def _with_keys(batch: pa.RecordBatch, wanted: dict[str, pa.Array | None]) -> pa.RecordBatch:
    for name, values in wanted.items():
        if values is not None:
            batch = batch.filter(_among(batch[name], values))
    return batch


def _among(column: pa.Array, values: pa.Array) -> Any:
    if (
        pa.types.is_integer(column.type)
        and len(values)
        and not column.null_count + values.null_count
    ):
        numbers = values.to_numpy()
        if int(numbers.max()) - int(numbers.min()) < _DENSE_KEYS:
            return np.isin(column.to_numpy(), numbers)
    return pc.is_in(column, values)


def _during(schema: pa.Schema, need: Need) -> pc.Expression | None:
    """A filter that keeps the span and up to two seconds more. Feast applies the exact one."""
    kind = schema.field(need.timestamp).type
    if not pa.types.is_timestamp(kind):
        return None

    def bound(time: datetime | None, margin: int) -> pa.Scalar | None:
        if time is None or not _EARLIEST < (time := time.astimezone(timezone.utc)) < _LATEST:
            return None
        return pa.scalar(time.replace(microsecond=0) + timedelta(seconds=margin), kind)

    column, start, end = pc.field(need.timestamp), bound(need.start, -1), bound(need.end, 2)
    if start is None:
        return None if end is None else column < end
    return column >= start if end is None else (column >= start) & (column < end)

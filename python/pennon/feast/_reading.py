"""Handing DuckDB only the columns and the span of time that a retrieval needs."""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

import ibis
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from feast.feature_view import FeatureView
from feast.infra.offline_stores.offline_utils import infer_event_timestamp_from_entity_df
from feast.repo_config import RepoConfig

import pennon
from pennon.errors import InvalidInputError
from pennon.feast._source import LanceSource, open_source, stored_name

# Beyond these a bound excludes nothing, and may not fit a column of nanoseconds.
_EARLIEST = datetime(1700, 1, 1, tzinfo=timezone.utc)
_LATEST = datetime(2200, 1, 1, tzinfo=timezone.utc)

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
        need = needs.setdefault(id(source), Need(set(), timestamp, start, last))
        need.columns |= {stored_name(source, name) for name in names if name}
        need.start = min(start, need.start) if start and need.start else None
    return needs


def read(source: LanceSource, config: RepoConfig, need: Need) -> Any:
    """An ibis table that streams from the source's current version whenever it is run."""
    opened = open_source(source, config)
    schema = opened[1].schema if opened else source.schema
    if missing := sorted(need.columns - set(schema.names)):
        raise InvalidInputError(f"source {source.name!r} has no column {missing[0]!r}")
    columns = [name for name in schema.names if name in need.columns]
    rows = (
        _Stream(opened[1], columns, _during(schema, need))
        if opened
        else schema.empty_table().select(columns)
    )
    while _unused:
        connection, view = _unused.pop()
        connection.unregister(view)
    backend, view = ibis.get_backend(), f"pennon_{uuid.uuid4().hex}"
    backend.con.register(view, rows)
    table = backend.table(view)
    weakref.finalize(table.op(), _unused.append, (backend.con, view))
    return table


@dataclass
class _Stream:
    table: pennon.LanceDataset
    columns: list[str]
    filter: pc.Expression | None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        scanner = self.table.scanner(columns=self.columns, filter=self.filter)
        return scanner.to_reader().__arrow_c_stream__(requested_schema)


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

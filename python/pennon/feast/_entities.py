"""The events of a retrieval that is given no frame of them: from a query or a span of time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from datetime import datetime

import duckdb
import pandas as pd
import pyarrow as pa
from feast.data_source import DataSource
from feast.feature_view import FeatureView
from feast.infra.offline_stores import duckdb as feast_duckdb
from feast.infra.offline_stores.file_source import FileSource
from feast.infra.offline_stores.offline_store import RetrievalJob
from feast.repo_config import RepoConfig

from pennon.feast._columns import real_keys
from pennon.feast._source import LanceSource, as_ours, open_source, stored_name

EVENT_TIME = "event_timestamp"


def _frame(rows: pa.Table) -> pd.DataFrame:
    """Whole numbers stay whole, where a null among them would make them floats."""
    return rows.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None
    )


def of_query(sql: str, sources: Iterable[DataSource], config: RepoConfig) -> pd.DataFrame:
    """Runs DuckDB's SQL, in which each source is a table of its name."""
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        for source in map(as_ours, sources):
            name = re.escape(source.name.replace('"', '""'))
            if not re.search(rf"(?<!\w){name}(?!\w)", sql, re.I):
                continue
            if isinstance(source, LanceSource):
                opened = open_source(source, config)
                rows = opened[1] if opened else pa.schema(source.schema).empty_table()
                connection.register(source.name, rows)
            elif isinstance(source, FileSource):
                table = feast_duckdb._read_data_source(source, str(config.repo_path))
                connection.register(source.name, table.to_pyarrow())
        return _frame(pa.table(connection.sql(sql)))


def of_span(
    views: Iterable[FeatureView], start: datetime, end: datetime, pull: Callable[..., RetrievalJob]
) -> pd.DataFrame:
    """Each entity and time at which one of `views` has a row. `pull` reads a source's rows."""
    parts = []
    for view in views:
        if (source := view.batch_source) is None:
            raise ValueError(f"the view {view.name!r} has no batch source")
        names = real_keys([column.name for column in view.entity_columns])
        keys = [stored_name(source, name) for name in names]
        time = stored_name(source, source.timestamp_field)
        rows = pull(source, keys, [], time, None, start, end).to_arrow().select([*keys, time])
        joined = [view.projection.join_key_map.get(name, name) for name in names]
        times = rows[time].cast(pa.timestamp("us", "UTC"), safe=False)
        parts.append(pa.table([*rows.columns[:-1], times], [*joined, EVENT_TIME]))
    events = pa.concat_tables(parts, promote_options="permissive")
    return _frame(events.group_by(events.column_names).aggregate([]))

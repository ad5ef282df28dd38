"""The offline store that needs no JVM: Feast's own DuckDB queries, over Lance tables."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from feast import utils
from feast.data_source import DataSource
from feast.feature_logging import LoggingConfig, LoggingSource
from feast.feature_view import DUMMY_ENTITY_ID, DUMMY_ENTITY_VAL, FeatureView
from feast.infra.offline_stores import duckdb, ibis
from feast.infra.offline_stores.offline_store import RetrievalJob
from feast.infra.registry.base_registry import BaseRegistry
from feast.monitoring.metrics_calculator import MetricsCalculator
from feast.repo_config import RepoConfig
from feast.saved_dataset import SavedDatasetStorage
from ibis import literal
from pydantic import Field

from pennon.feast import _entities, _writing
from pennon.feast._columns import Widths, with_lasting_maps
from pennon.feast._reading import Need, needs_of, read
from pennon.feast._source import LanceSchemas, LanceSource, as_ours, stored_name, with_source
from pennon.feast._storage import LanceLoggingDestination, SavedDatasetLanceStorage


class PennonOfflineStoreConfig(duckdb.DuckDBOfflineStoreConfig):
    """The DuckDB store's settings, and two that hold for every Lance table."""

    type: str = "pennon.feast.PennonOfflineStore"
    storage_options: dict[str, str] = Field(default_factory=dict, repr=False)
    external_blob_prefixes: list[str] = Field(default_factory=list)


class _Job(ibis.IbisRetrievalJob):
    """One of Feast's jobs, which can also be saved as a Lance table."""

    def __init__(
        self, job: RetrievalJob, config: RepoConfig, widths: Callable[[], Widths] = dict
    ) -> None:
        vars(self).update(vars(job))
        self._config, self._widths = config, widths

    def persist(
        self,
        storage: SavedDatasetStorage,
        allow_overwrite: bool = False,
        timeout: int | None = None,
    ) -> None:
        if isinstance(storage, SavedDatasetLanceStorage):
            rows = _writing.ArrowRows(self.to_arrow(timeout=timeout))
            _writing.save(self._config, storage, rows, self._widths(), allow_overwrite)
        else:
            super().persist(storage, allow_overwrite, timeout)


class _SourceJob(_Job):
    """A view's rows, which Feast's local engine materializes by way of pandas."""

    def _to_arrow_internal(self, timeout: int | None = None) -> pa.Table:
        return with_lasting_maps(super()._to_arrow_internal(timeout))


def _callbacks(config: RepoConfig, needs: dict[int, Need]) -> dict[str, Any]:
    """The arguments by which Feast's queries reach data. Other sources go to its own code."""

    def reader(source: DataSource, repository: str) -> Any:
        if isinstance(source, LanceSource):
            return read(source, config, needs[id(source)])
        return duckdb._read_data_source(source, repository)

    store = config.offline_store
    return {
        "config": config,
        "data_source_reader": reader,
        "data_source_writer": duckdb._write_data_source,
        "staging_location": store.staging_location,
        "staging_location_endpoint_override": store.staging_location_endpoint_override,
    }


def _pull(query: Callable[..., Any]) -> Any:
    """The store's method for one of Feast's two queries of a source over a span of time."""

    def pull(
        config: RepoConfig,
        data_source: DataSource,
        join_key_columns: list[str],
        feature_name_columns: list[str],
        timestamp_field: str,
        created_timestamp_column: str | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
    ) -> RetrievalJob:
        data_source = as_ours(data_source)
        names = [
            *join_key_columns,
            *feature_name_columns,
            timestamp_field,
            created_timestamp_column,
        ]
        need = Need({name for name in names if name}, timestamp_field, start_date, end_date)
        job = query(
            data_source=data_source,
            join_key_columns=join_key_columns,
            feature_name_columns=feature_name_columns,
            timestamp_field=timestamp_field,
            created_timestamp_column=created_timestamp_column,
            start_date=start_date,
            end_date=end_date,
            **_callbacks(config, {id(data_source): need}),
        )
        if not join_key_columns and feature_name_columns and data_source.timestamp_field:
            # A view without entities: Feast stores its rows under a dummy key, the last one last.
            times = filter(None, [timestamp_field, created_timestamp_column])
            job.table = job.table.mutate(**{DUMMY_ENTITY_ID: literal(DUMMY_ENTITY_VAL)}).order_by(
                *times
            )
        return (_SourceJob if data_source.timestamp_field else _Job)(job, config)

    return staticmethod(pull)


def _monitored(
    config: RepoConfig, source: DataSource, names: list[str], time: str, *span: datetime | None
) -> pa.Table:
    """The rows of a span, with the columns `names` and `time` as Feast calls them."""
    stored = {name: stored_name(source, name) for name in [*names, time]}
    features = [stored[name] for name in names if name != time]
    pull = PennonOfflineStore.pull_all_from_table_or_query
    rows = pull(config, source, [], features, stored[time], None, *span).to_arrow()
    return pa.table({name: rows[column] for name, column in stored.items()})


class PennonOfflineStore(LanceSchemas, duckdb.DuckDBOfflineStore):
    """Reads and writes `LanceSource`s, and whatever Feast's DuckDB store does."""

    pull_latest_from_table_or_query = _pull(ibis.pull_latest_from_table_or_query_ibis)
    pull_all_from_table_or_query = _pull(ibis.pull_all_from_table_or_query_ibis)

    @staticmethod
    def get_historical_features(
        config: RepoConfig,
        feature_views: list[FeatureView],
        feature_refs: list[str],
        entity_df: pd.DataFrame | str | None,
        registry: BaseRegistry,
        project: str,
        full_feature_names: bool = False,
        filter_by_created_timestamp: bool = False,
        **span: datetime,
    ) -> RetrievalJob:
        feature_views = [with_source(view, as_ours) for view in feature_views]
        if isinstance(entity_df, str):
            entity_df = _entities.of_query(entity_df, registry.list_data_sources(project), config)
        elif entity_df is None:
            start, end = utils.compute_non_entity_date_range(
                feature_views, span.get("start_date"), span.get("end_date")
            )
            pull = partial(PennonOfflineStore.pull_all_from_table_or_query, config)
            entity_df = _entities.of_span(feature_views, start, end, pull)
        job = ibis.get_historical_features_ibis(
            feature_views=feature_views,
            feature_refs=feature_refs,
            entity_df=entity_df,
            registry=registry,
            project=project,
            full_feature_names=full_feature_names,
            filter_by_created_timestamp=filter_by_created_timestamp,
            **_callbacks(config, needs_of(feature_views, feature_refs, entity_df)),
        )
        retrieval = (config, feature_views, feature_refs, full_feature_names)
        return _Job(job, config, lambda: _writing.retrieved_widths(*retrieval))

    @staticmethod
    def offline_write_batch(
        config: RepoConfig,
        feature_view: FeatureView,
        table: pa.Table,
        progress: Callable[[int], Any] | None,
    ) -> None:
        source = feature_view.batch_source and as_ours(feature_view.batch_source)
        if isinstance(source, LanceSource):
            _writing.push(config, feature_view, source, table, _writing.ArrowRows, progress)
        else:
            duckdb.DuckDBOfflineStore.offline_write_batch(config, feature_view, table, progress)

    @staticmethod
    def write_logged_features(
        config: RepoConfig,
        data: pa.Table | Path,
        source: LoggingSource,
        logging_config: LoggingConfig,
        registry: BaseRegistry,
    ) -> None:
        if isinstance(logging_config.destination, LanceLoggingDestination):
            _writing.log(config, logging_config.destination, source, data, _writing.ArrowRows)
        else:
            ibis.write_logged_features_ibis(config, data, source, logging_config, registry)

    @staticmethod
    def compute_monitoring_metrics(
        config: RepoConfig,
        data_source: DataSource,
        feature_columns: list[tuple[str, str]],
        timestamp_field: str,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        histogram_bins: int = 20,
        top_n: int = 10,
    ) -> list[dict[str, Any]]:
        span = timestamp_field, start_date, end_date
        if not isinstance(as_ours(data_source), LanceSource):
            compute = duckdb.DuckDBOfflineStore.compute_monitoring_metrics
            return compute(config, data_source, feature_columns, *span, histogram_bins, top_n)
        rows = _monitored(config, data_source, [name for name, _ in feature_columns], *span)
        calculator = MetricsCalculator(histogram_bins=histogram_bins, top_n=top_n)
        return calculator.compute_all(rows, feature_columns)

    @staticmethod
    def get_monitoring_max_timestamp(
        config: RepoConfig, data_source: DataSource, timestamp_field: str
    ) -> datetime | None:
        if not isinstance(as_ours(data_source), LanceSource):
            latest = duckdb.DuckDBOfflineStore.get_monitoring_max_timestamp
            return latest(config, data_source, timestamp_field)
        times = _monitored(config, data_source, [], timestamp_field)[timestamp_field]
        found: datetime | None = pc.max(times).cast(pa.timestamp("us", "UTC"), safe=False).as_py()
        return found and found.astimezone(timezone.utc)

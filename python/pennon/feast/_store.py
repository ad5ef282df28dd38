"""The offline store that needs no JVM: Feast's own DuckDB queries, over Lance tables."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from feast.data_source import DataSource
from feast.feature_logging import LoggingConfig, LoggingSource
from feast.feature_view import FeatureView
from feast.infra.offline_stores import duckdb, ibis
from feast.infra.offline_stores.offline_store import RetrievalJob
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import RepoConfig
from feast.saved_dataset import SavedDatasetStorage
from pydantic import Field

from pennon.errors import UnsupportedError
from pennon.feast import _writing
from pennon.feast._columns import Widths
from pennon.feast._reading import Need, needs_of, read
from pennon.feast._source import LanceSource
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


def _pull(query: Callable[..., RetrievalJob]) -> Any:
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
        return _Job(job, config)

    return staticmethod(pull)


class PennonOfflineStore(duckdb.DuckDBOfflineStore):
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
        if span or not isinstance(entity_df, pd.DataFrame):
            raise UnsupportedError("like Feast's DuckDB store, this one needs a pandas entity_df")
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
        source = feature_view.batch_source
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

"""The offline store on Spark: Feast's own Spark queries, over Pennon's connector.

Feast's Spark store takes only `SparkSource`s, so each Lance source is shown to it as one that names
a temporary view of the table, at the version that the source means.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
from feast.data_source import DataSource
from feast.feature_logging import LoggingConfig, LoggingSource
from feast.feature_view import FeatureView
from feast.infra.offline_stores.contrib.spark_offline_store import spark
from feast.infra.offline_stores.contrib.spark_offline_store.spark_source import SparkSource
from feast.infra.offline_stores.offline_store import RetrievalJob
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import RepoConfig
from feast.saved_dataset import SavedDatasetStorage
from pydantic import Field
from pyspark.sql import DataFrame, SparkSession, functions, types
from pyspark.sql.pandas.types import from_arrow_schema

import pennon
import pennon.spark
from pennon.errors import AlreadyExistsError, CommitConflictError, UnsupportedError
from pennon.feast import _columns, _writing
from pennon.feast._address import TableLocation
from pennon.feast._columns import Widths
from pennon.feast._source import LanceSchemas, LanceSource, as_ours, open_source, with_source
from pennon.feast._storage import LanceLoggingDestination, SavedDatasetLanceStorage


class PennonSparkOfflineStoreConfig(spark.SparkOfflineStoreConfig):
    """The Spark store's settings, and two that hold for every Lance table."""

    type: str = "pennon.feast.PennonSparkOfflineStore"
    storage_options: dict[str, str] = Field(default_factory=dict, repr=False)
    external_blob_prefixes: list[str] = Field(default_factory=list)


def _session(config: RepoConfig) -> SparkSession:
    """The active session, or a new one with the connector added to the user's settings."""
    if active := SparkSession.getActiveSession():
        return active
    # Feast writes the times in its queries in UTC, without saying so.
    settings = {"spark.sql.session.timeZone": "UTC"} | (config.offline_store.spark_conf or {})
    for key, value in pennon.spark.config().items():
        settings[key] = ",".join(
            dict.fromkeys([*filter(None, settings.get(key, "").split(",")), value])
        )
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


def _options(location: TableLocation) -> dict[str, str]:
    return {f"storage.{key}": value for key, value in location.storage_options.items()}


def _frame(session: SparkSession, table: pa.Table) -> DataFrame:
    """`table` in Spark, whose instants are microseconds and whose lists have any length."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if _columns.is_list(kind):
            return pa.list_(plain(kind.value_type))
        return pa.timestamp("us", kind.tz) if pa.types.is_timestamp(kind) else kind

    schema = pa.schema([(field.name, plain(field.type)) for field in table.schema])
    in_spark = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    if session.version < "4":
        raise RuntimeError(f"Feast needs Spark 4, and this is Spark {session.version}")
    return session.createDataFrame(_columns.convert(table, schema), in_spark)


def _as_spark_source(source: DataSource, config: RepoConfig) -> DataSource:
    session, source = _session(config), as_ours(source)
    if not isinstance(source, LanceSource):
        return source
    if opened := open_source(source, config):
        location, table = opened
        reader = session.read.format("pennon").options(version=table.version, **_options(location))
        # Commas part the prefixes, so a path's own are escaped, in a URI.
        uris = [
            p if ":/" in p else Path(p).expanduser().absolute().as_uri()
            for p in location.external_blob_prefixes
        ]
        prefixes = ",".join(uri.replace(",", "%2C") for uri in uris)
        frame = reader.options(blob_mode="materialize", external_blob_prefixes=prefixes).load(
            table.uri  # A tag may lead to a branch.
        )
    else:
        frame = _frame(session, _columns.with_blobs_as_bytes(source.schema).empty_table())
    view = f"pennon_{uuid.uuid4().hex}"
    frame.createOrReplaceTempView(view)
    return SparkSource(
        name=source.name,
        table=view,
        timestamp_field=source.timestamp_field,
        created_timestamp_column=source.created_timestamp_column,
        field_mapping=source.field_mapping,
    )


class _DriverRows(_writing.ArrowRows):
    """Rows on the driver, which the active session appends."""

    def write(self, location: TableLocation, mode: str, base: pennon.LanceDataset | None) -> int:
        frame = _frame(SparkSession.active(), self.table).coalesce(1)
        if base is None:
            # Spark's types cannot say all that a declared schema can.
            _writing.ArrowRows(self.table.slice(0, 0), self.schema).write(location, mode, base)
        frame.write.format("pennon").options(**_options(location)).mode("append").save(location.uri)
        return location.open().version


class _FrameRows:
    """The rows of a retrieval, spread over the cluster."""

    def __init__(self, frame: DataFrame, widths: Widths) -> None:
        self.frame, self.widths = frame, widths

    def lists(self) -> list[str]:
        return [f.name for f in self.frame.schema if isinstance(f.dataType, types.ArrayType)]

    def first_other_width(self, column: str, width: int | None) -> tuple[int, int] | None:
        length = functions.array_size(self.frame[self.frame.columns.index(column)])
        lengths = self.frame.select(
            length.alias("n"), functions.monotonically_increasing_id().alias("at")
        )
        other = lengths.where(lengths.n != (-1 if width is None else width)).orderBy("at").first()
        return None if other is None else (lengths.where(lengths.at < other.at).count(), other.n)

    def fit(self, schema: pa.Schema | None, widths: Widths) -> _writing.Rows:
        return _FrameRows(self.frame, {n: widths[n] for n in self.lists() if widths.get(n)})

    def write(self, location: TableLocation, mode: str, base: pennon.LanceDataset | None) -> int:
        fixed = {f"{name}.arrow.fixed-size-list.size": n for name, n in self.widths.items()}
        writer = self.frame.write.format("pennon").options(**fixed, **_options(location))
        try:
            writer.mode("error" if mode == "create" else mode).save(location.uri)
        except Exception as error:
            if mode == "create" and "already exists" in str(error):
                raise AlreadyExistsError(str(error)) from error
            raise
        version = 1 if base is None else base.version + 1
        if base is not None and location.open().version != version:
            raise CommitConflictError(
                f"{location.uri} was changed while it was being saved: save again"
            )
        return version


class _Job(spark.SparkRetrievalJob):
    """One of Feast's jobs, which can also be saved as a Lance table."""

    def __init__(self, job: RetrievalJob, widths: Callable[[], Widths] = dict) -> None:
        vars(self).update(vars(job))
        self._widths = widths

    def persist(
        self,
        storage: SavedDatasetStorage,
        allow_overwrite: bool | None = False,
        timeout: int | None = None,
    ) -> None:
        if not isinstance(storage, SavedDatasetLanceStorage):
            super().persist(storage, allow_overwrite, timeout)
            return
        frame = self.to_spark_df().cache()  # It is checked, then written.
        try:
            rows = _FrameRows(frame, {})
            _writing.save(self._config, storage, rows, self._widths(), bool(allow_overwrite))
        finally:
            frame.unpersist()


def _pull(query: Callable[..., RetrievalJob]) -> Any:
    """The store's method for one of Feast's two queries of a source over a span of time."""

    def pull(
        config: RepoConfig, data_source: DataSource, *others: Any, **named: Any
    ) -> RetrievalJob:
        return _Job(query(config, _as_spark_source(data_source, config), *others, **named))

    return staticmethod(pull)


def _monitor(query: Callable[..., Any]) -> Any:
    """The store's method for one of Feast's two queries of a source for its monitoring."""

    def monitor(config: RepoConfig, data_source: DataSource, *others: Any, **named: Any) -> Any:
        return query(config, _as_spark_source(data_source, config), *others, **named)

    return staticmethod(monitor)


class PennonSparkOfflineStore(LanceSchemas, spark.SparkOfflineStore):
    """Reads and writes `LanceSource`s on Spark, and whatever Feast's Spark store does."""

    pull_latest_from_table_or_query = _pull(spark.SparkOfflineStore.pull_latest_from_table_or_query)
    pull_all_from_table_or_query = _pull(spark.SparkOfflineStore.pull_all_from_table_or_query)
    compute_monitoring_metrics = _monitor(spark.SparkOfflineStore.compute_monitoring_metrics)
    get_monitoring_max_timestamp = _monitor(spark.SparkOfflineStore.get_monitoring_max_timestamp)

    @staticmethod
    def get_historical_features(
        config: RepoConfig,
        feature_views: list[FeatureView],
        feature_refs: list[str],
        entity_df: Any,
        registry: BaseRegistry,
        project: str,
        full_feature_names: bool = False,
        filter_by_created_timestamp: bool = False,
        **span: Any,
    ) -> RetrievalJob:
        views = [with_source(view, lambda s: _as_spark_source(s, config)) for view in feature_views]
        options = (full_feature_names, filter_by_created_timestamp)
        job = spark.SparkOfflineStore.get_historical_features(
            config, views, feature_refs, entity_df, registry, project, *options, **span
        )
        retrieval = (config, feature_views, feature_refs, full_feature_names)
        return _Job(job, lambda: _writing.retrieved_widths(*retrieval))

    @staticmethod
    def offline_write_batch(
        config: RepoConfig,
        feature_view: FeatureView,
        table: pa.Table,
        progress: Callable[[int], Any] | None,
    ) -> None:
        _session(config)
        source = feature_view.batch_source and as_ours(feature_view.batch_source)
        if isinstance(source, LanceSource):
            _writing.push(config, feature_view, source, table, _DriverRows, progress)
        else:
            spark.SparkOfflineStore.offline_write_batch(config, feature_view, table, progress)

    @staticmethod
    def write_logged_features(
        config: RepoConfig,
        data: pa.Table | Path,
        source: LoggingSource,
        logging_config: LoggingConfig,
        registry: BaseRegistry,
    ) -> None:
        if not isinstance(logging_config.destination, LanceLoggingDestination):
            raise UnsupportedError("on Spark, features are logged to a LanceLoggingDestination")
        _session(config)
        _writing.log(config, logging_config.destination, source, data, _DriverRows)

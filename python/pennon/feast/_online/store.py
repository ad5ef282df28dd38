"""Feast's interface of an online store."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa
from feast import metrics, utils
from feast.entity import Entity
from feast.feature_view import FeatureView
from feast.infra.online_stores.helpers import compute_versioned_name
from feast.infra.online_stores.online_store import OnlineStore
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.repo_config import FeastConfigBaseModel, RepoConfig
from pydantic import Field

from pennon.errors import (
    CommitConflictError,
    InvalidInputError,
    PennonError,
    RetryableConflictError,
)
from pennon.feast._address import TableLocation, in_repository
from pennon.feast._online import documents, response, rows, upkeep
from pennon.feast._online.table import Found, OnlineTable

_CLEANING_INTERVAL = 60

# The stores of a process share these, so that each sees the others' writes at once.
_tables: dict[Any, OnlineTable] = {}


class PennonOnlineStoreConfig(FeastConfigBaseModel):
    """`path` is the folder, or the URI, below which each view has its table."""

    type: str = "pennon.feast.PennonOnlineStore"
    path: str = "data/online"
    storage_options: dict[str, str] = Field(default_factory=dict, repr=False)
    text_search_enabled: bool = False
    # Other stores need it, so configurations have it. Here a field's `vector_index` decides.
    vector_enabled: bool = True
    refresh_seconds: float = Field(default=1, ge=0)
    keep_versions_seconds: float = Field(default=600, ge=0)


class PennonOnlineStore(OnlineStore):
    """Keeps each view's latest values in a Lance table, and searches them by vector and text."""

    def __init__(self) -> None:
        self._config: RepoConfig | None = None
        self._named: dict[tuple[str, str], OnlineTable] = {}

    def _table(self, config: RepoConfig, view: Any) -> OnlineTable:
        versioned = config.registry.enable_online_feature_view_versioning
        return self._table_called(config, compute_versioned_name(view, versioned))

    def _table_called(self, config: RepoConfig, name: str) -> OnlineTable:
        if config is not self._config:
            self._config, self._named = config, {}
        if (table := self._named.get(known := (config.project, name))) is None:
            if any(part in (".", "..") or "/" in part or "\\" in part for part in known):
                raise InvalidInputError(f"{'/'.join(known)!r} cannot name an online table")
            settings = config.online_store
            uri = f"{in_repository(settings.path, config).rstrip('/')}/{'/'.join(known)}.lance"
            options, refresh = settings.storage_options, settings.refresh_seconds
            table = OnlineTable(TableLocation(uri, dict(options), []), refresh)
            table = _tables.setdefault((uri, frozenset(options.items()), refresh), table)
            self._named[known] = table
        return table

    def _is_versioned_read_supported(self) -> bool:
        return True

    def online_write_batch(
        self,
        config: RepoConfig,
        table: FeatureView,
        data: list[rows.Written],
        progress: Callable[[int], Any] | None,
    ) -> None:
        if data:
            self.write(config, table, list(rows.from_messages(table, data)))
        if progress:
            progress(len(data))

    def write(self, config: RepoConfig, view: FeatureView, parts: Iterable[pa.Table]) -> None:
        """Upserts online rows, and then keeps the table up."""
        table, settings = self._table(config, view), config.online_store
        if vector := documents.vector_field(view):
            documents.metric(vector.vector_search_metric)
        with table.writing:
            try:
                dataset = [table.upsert(part) for part in parts][-1]
            finally:
                table.forget()
            try:
                upkeep.compact(dataset)
                upkeep.index(dataset, view, settings.text_search_enabled)
                kept = settings.keep_versions_seconds
                if time.monotonic() - table.cleaned >= min(kept, _CLEANING_INTERVAL):
                    table.cleaned = time.monotonic()
                    upkeep.clean(dataset, kept)
            except (CommitConflictError, RetryableConflictError):
                pass  # Another writer is at it, or the next write will be.
            except PennonError as error:
                logging.getLogger("pennon.feast").warning(
                    "the rows were stored, but the upkeep of %s failed: %s", dataset.uri, error
                )
            table.forget()

    def online_read(
        self,
        config: RepoConfig,
        table: FeatureView,
        entity_keys: list[EntityKey],
        requested_features: list[str] | None = None,
    ) -> list[Found]:
        if (snapshot := self._table(config, table).current()) is None:
            return [(None, None)] * len(entity_keys)
        return snapshot.look_up(entity_keys, requested_features)

    def _read_features_per_fv(
        self,
        config: RepoConfig,
        grouped_refs: list[Any],
        join_key_values: dict[str, Any],
        entity_name_to_join_key_map: dict[str, str],
        online_features_response: Any,
        full_feature_names: bool,
        include_feature_view_version_metadata: bool,
    ) -> None:
        entities = join_key_values, entity_name_to_join_key_map
        reply, full = online_features_response, full_feature_names
        versions = include_feature_view_version_metadata
        for view, features in grouped_refs:
            plain = not (versions or metrics._config.online_features)
            if plain and (snapshot := self._table(config, view).current()):
                keys = utils._get_table_entity_values(view, entities[1], join_key_values)
                if response.fill(reply, snapshot, view, features, keys, full):
                    continue
            super()._read_features_per_fv(
                config, [(view, features)], *entities, reply, full, versions
            )

    def retrieve_online_documents_v2(
        self,
        config: RepoConfig,
        table: FeatureView,
        requested_features: list[str],
        embedding: list[float] | None,
        top_k: int,
        distance_metric: str | None = None,
        query_string: str | None = None,
        filters: Any = None,
        include_feature_view_version_metadata: bool = False,
    ) -> list[documents.Document]:
        if embedding is None and not query_string:
            raise InvalidInputError("give an embedding, a query_string or both")
        if (snapshot := self._table(config, table).current()) is None:
            return []
        query = embedding, query_string, top_k, distance_metric, filters
        return documents.search(snapshot, table, requested_features, *query)

    def update(
        self,
        config: RepoConfig,
        tables_to_delete: Sequence[FeatureView],
        tables_to_keep: Sequence[FeatureView],
        entities_to_delete: Sequence[Entity],
        entities_to_keep: Sequence[Entity],
        partial: bool,
    ) -> None:
        for view in tables_to_keep:
            if hasattr(view, "entity_columns"):
                self._table(config, view).adapt(view)
        self.teardown(config, tables_to_delete, entities_to_delete)

    def teardown(
        self, config: RepoConfig, tables: Sequence[FeatureView], entities: Sequence[Entity]
    ) -> None:
        for view in tables:
            self._table_called(config, view.name).drop()
            if config.registry.enable_online_feature_view_versioning:
                for version in range(getattr(view, "current_version_number", None) or 0):
                    self._table_called(config, f"{view.name}_v{version + 1}").drop()

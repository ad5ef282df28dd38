"""One view's table, as a process sees it: its lookups, its upserts, and others' writes."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import cached_property
from typing import Any

import pyarrow as pa
from feast.feature_view import FeatureView
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value

import pennon
from pennon import _pennon
from pennon.errors import (
    AlreadyExistsError,
    InvalidInputError,
    NotFoundError,
    RetryableConflictError,
    SchemaMismatchError,
    UnsupportedError,
)
from pennon.feast._address import TableLocation
from pennon.feast._columns import is_list, real_keys
from pennon.feast._online import kinds, rows
from pennon.feast._online.rows import CREATED_TIME, EVENT_TIME, KEY

Found = tuple[datetime | None, dict[str, Value] | None]

_IS_NOT_OLDER = f"""source.{EVENT_TIME} > target.{EVENT_TIME} OR (
    source.{EVENT_TIME} = target.{EVENT_TIME} AND (
        source.{CREATED_TIME} IS NULL OR target.{CREATED_TIME} IS NULL
        OR source.{CREATED_TIME} >= target.{CREATED_TIME}))"""
_PATIENCE = timedelta(minutes=10)
_RETRIES = 1000
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=timezone.utc), timedelta(microseconds=1)
_MISSING: Found = (None, None)


class Snapshot:
    """One version of an online table."""

    def __init__(self, dataset: pennon.LanceDataset) -> None:
        self.dataset, self.schema = dataset, dataset.schema
        if not rows.is_online_table(self.schema):
            raise InvalidInputError(f"{dataset.uri} is not an online table: choose another path")
        self.join_keys = rows.join_keys_of(self.schema)
        self._lookups: dict[Any, tuple[list[str], _pennon.Lookup]] = {}

    @cached_property
    def kinds(self) -> dict[str, str]:
        own = (KEY, EVENT_TIME, CREATED_TIME)
        return {f.name: kinds.stored_kind(f) for f in self.schema if f.name not in own}

    def stored(self, features: Sequence[str] | None) -> list[str]:
        if features is None:
            return [name for name in self.kinds if name not in self.join_keys]
        return [name for name in dict.fromkeys(features) if name in self.kinds]

    def decoded(self, row: Sequence[Any], names: list[str]) -> tuple[datetime, dict[str, Value]]:
        """The event time and values of a row of raw values, which begins with those."""
        values = zip(names, row[1:], strict=False)
        return (
            _EPOCH + row[0] * _MICROSECOND,
            {name: kinds.to_value(item, self.kinds[name]) for name, item in values},
        )

    def find(
        self, keys: list[str | None], features: Sequence[str] | None
    ) -> tuple[list[str], dict[str | None, list[Any]]]:
        """Those of `features` that are stored, and by key the raw event time and those values."""
        asked = None if features is None else tuple(features)
        if asked not in self._lookups:
            names = self.stored(features)
            columns = [EVENT_TIME, *names, KEY]
            self._lookups[asked] = names, _pennon.Lookup(self.dataset._table, KEY, columns)
        names, lookup = self._lookups[asked]
        return names, {row[-1]: row for row in lookup.rows(keys)}

    def look_up(self, entities: Sequence[EntityKey], features: Sequence[str] | None) -> list[Found]:
        keys = [rows.key_of(entity, self.join_keys) for entity in entities]
        names, found = self.find(keys, features)
        return [self.decoded(found[key], names) if key in found else _MISSING for key in keys]


class OnlineTable:
    def __init__(self, location: TableLocation, refresh_seconds: float) -> None:
        self.location, self._refresh_seconds = location, refresh_seconds
        self._versions = os.path.join(os.path.expanduser(location.uri), "_versions")
        self._seen: tuple[Snapshot | None, int | None, float] = (None, None, 0.0)
        # Threads take turns, as their merges would only undo each other's work.
        self.writing = threading.Lock()
        self.cleaned = float("-inf")

    def current(self) -> Snapshot | None:
        """The latest version, or one that was that within `refresh_seconds`."""
        snapshot, stamp, until = self._seen
        now = time.monotonic()
        try:
            changed = os.stat(self._versions).st_mtime_ns
        except OSError:  # Absent, or not on a disk.
            changed = None
        if changed != stamp or now >= until:
            forgotten, dataset = self._seen, self.location.latest()
            snapshot = None if dataset is None else Snapshot(dataset)
            if self._seen is forgotten:  # Or else a write has ended meanwhile.
                self._seen = snapshot, changed, now + self._refresh_seconds
        return snapshot

    def forget(self) -> None:
        self._seen = None, None, time.monotonic()

    def upsert(self, new: pa.Table) -> pennon.LanceDataset:
        """Stores each row whose key has no newer event. `new` has each key once."""
        known = new.select([f.name for f in new.schema if not pa.types.is_null(f.type)])
        if (dataset := self.location.latest()) is None:
            with suppress(AlreadyExistsError):
                options = self.location.storage_options
                return pennon.write_dataset(known, self.location.uri, storage_options=options)
            dataset = self.location.open()
        if (stored := Snapshot(dataset).join_keys) != (given := rows.join_keys_of(new.schema)):
            raise InvalidInputError(f"the online table's join keys are {stored}, not {given}")
        _fitted(new, dataset.schema)  # What does not fit must leave no new column behind.
        while missing := [f for f in known.schema if f.name not in dataset.schema.names]:
            try:
                dataset.add_columns(missing)
            except RetryableConflictError:
                dataset.checkout_latest()
        merge = dataset.merge_insert(KEY).when_matched_update_all(_IS_NOT_OLDER)
        merge = merge.when_not_matched_insert_all().write_mode("rewrite_rows")
        merge.conflict_retries(_RETRIES).retry_timeout(_PATIENCE).execute(
            _fitted(new, dataset.schema)
        )
        return dataset

    def adapt(self, view: FeatureView) -> None:
        """Gives the stored features the types that `view` now declares, or says why it cannot."""
        if (dataset := self.location.latest()) is None:
            return
        snapshot, declared = Snapshot(dataset), rows.declared_kinds(view)
        advice = "give it a new name, or apply once without the view, which deletes its values"
        join_keys = real_keys([column.name for column in view.entity_columns])
        if join_keys != snapshot.join_keys:
            raise SchemaMismatchError(
                f"{view.name!r} is stored by {snapshot.join_keys}, not by {join_keys}: {advice}"
            )
        changes: list[Any] = []
        for feature in (f for f in view.features if f.name in snapshot.kinds):
            old = snapshot.schema.field(feature.name)
            width = feature.vector_length if feature.vector_index else None
            width = width or (feature.vector_index and getattr(old.type, "list_size", None)) or None
            new = kinds.field_for(feature.name, declared[feature.name], width)
            if (old.type, snapshot.kinds[old.name]) == (new.type, declared[old.name]):
                continue
            if old.metadata or new.metadata or is_list(old.type) != is_list(new.type):
                raise SchemaMismatchError(f"{old.name!r} cannot become a {feature.dtype}: {advice}")
            changes.append({"path": old.name, "data_type": new.type})
        try:
            if changes:
                dataset.alter_columns(*changes)
        except (InvalidInputError, SchemaMismatchError, UnsupportedError) as error:
            raise SchemaMismatchError(f"the view {view.name!r}: {error}; {advice}") from error
        self.forget()

    def drop(self) -> None:
        with suppress(NotFoundError):
            Snapshot(self.location.open())  # Only an online table is ours to delete.
            pennon.LanceDataset.drop(self.location.uri, self.location.storage_options)
        self.forget()


def _fitted(new: pa.Table, schema: pa.Schema) -> pa.Table:
    """The columns of `new` that `schema` has, in its types."""
    fields = [field for field in schema if field.name in new.schema.names]
    for field in fields:
        given = new.schema.field(field.name)
        if (given.metadata or field.metadata) and given.metadata != field.metadata:
            raise SchemaMismatchError(f"{field.name!r} is stored as another type: run feast apply")
    return pa.table([kinds.fitted(new[f.name], f) for f in fields], schema=pa.schema(fields))

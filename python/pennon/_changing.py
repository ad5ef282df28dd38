"""The half of `LanceDataset` that changes rows, columns and metadata.

Each call commits one version, and moves the dataset to it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict

import pyarrow as pa

from pennon import _input, _new_columns, _pennon, _progress
from pennon._arguments import Extras
from pennon._filters import Filter, native_filter
from pennon._merge import RETRIES, RETRY_TIMEOUT, MergeInsertBuilder
from pennon._new_columns import Addition
from pennon._optimizer import DatasetOptimizer
from pennon._progress import RowProgress
from pennon._reading import Reading
from pennon._target import new_table
from pennon._write import Settings

MetadataChanges = Mapping[str, str | None]

_UPDATE = Extras(unbuilt="data_storage_version")


class DeleteResult(TypedDict):
    num_deleted_rows: int


class UpdateResult(TypedDict):
    num_rows_updated: int


class Changing(Reading):
    def _change(self, change: Callable[[_pennon.Changes], _pennon.Table]) -> None:
        self._move(lambda table: change(_pennon.Changes(table)))

    def insert(
        self, data: Any, *, mode: str = "append", schema: pa.Schema | None = None, **options: Any
    ) -> None:
        """Appends `data`. The arguments are those of `write_dataset`."""
        settings = Settings.of("insert", options)
        native = settings.native(mode, self._storage_options)

        def write(table: _pennon.Table) -> _pennon.Table:
            known = new_table if mode.lower() == "overwrite" else lambda: table.schema
            return settings.run(_pennon.insert, table, _input.stream(data, schema, known), native)

        self._move(write)

    def delete(
        self,
        predicate: Filter,
        *,
        conflict_retries: int = RETRIES,
        retry_timeout: timedelta = RETRY_TIMEOUT,
    ) -> DeleteResult:
        """Deletes the rows for which a SQL condition or a pyarrow expression is true."""

        def change(table: _pennon.Table) -> "_pennon.Counted":
            rows = native_filter(predicate, table, changes=True)
            return _pennon.Changes(table).delete(rows, (conflict_retries, retry_timeout))

        _, _, deleted = self._count_change(change)
        return {"num_deleted_rows": deleted}

    def truncate_table(self) -> None:
        """Deletes every row and keeps the schema."""
        self.delete("true")

    def update(
        self,
        updates: Mapping[str, str],
        where: Filter | None = None,
        conflict_retries: int = RETRIES,
        retry_timeout: timedelta = RETRY_TIMEOUT,
        **options: Any,
    ) -> UpdateResult:
        """Sets each column of `updates` to its SQL expression, in the rows that pass `where`."""
        _UPDATE.check("update", options)
        values, limits = list(updates.items()), (conflict_retries, retry_timeout)

        def change(table: _pennon.Table) -> "_pennon.Counted":
            rows = None if where is None else native_filter(where, table, changes=True)
            return _pennon.Changes(table).update(values, rows, limits)

        _, updated, _ = self._count_change(change)
        return {"num_rows_updated": updated}

    def merge_insert(self, on: str | Iterable[str] | None = None) -> MergeInsertBuilder:
        """Begins a merge of new rows that are matched by `on`, or by the table's primary key."""
        return MergeInsertBuilder(self, [on] if isinstance(on, str) else list(on or ()))

    def add_columns(
        self,
        transforms: Any,
        read_columns: Sequence[str] | None = None,
        reader_schema: pa.Schema | None = None,
        batch_size: int | None = None,
        *,
        blob_handling: str | None = None,
        progress: RowProgress | None = None,
    ) -> None:
        """Adds columns without rewriting the others. `transforms` is one of:

        - a dict of new names and SQL expressions;
        - a function from a batch of `read_columns` to a batch or frame of the new columns;
        - a field, a list of fields or a schema, for columns that are all null;
        - anything that `write_dataset` takes, with one row for each of the table's.

        A struct that the table has already gains the fields given. A function gets the bytes of
        blobs with `blob_handling="all_binary"`. `progress` is given the rows done and their total.
        """
        table, given = self._table, (read_columns, reader_schema, batch_size, blob_handling)
        with _new_columns.addition(table, None, transforms, *given) as addition:
            self._add(table, addition, progress)

    def _add(self, table: _pennon.Table, addition: Addition, progress: RowProgress | None) -> None:
        added = _progress.of_rows(progress, lambda: _pennon.Changes(table).add_columns(addition))
        _pennon.advance(self, table, added)

    def merge(
        self,
        data_obj: Any,
        left_on: str,
        right_on: str | None = None,
        schema: pa.Schema | None = None,
        *,
        progress: RowProgress | None = None,
    ) -> None:
        """Adds the columns of `data_obj` by a left join. Rows without a match get nulls.

        `left_on` may be `_rowid` or `_rowaddr`.
        """
        self._add(self._table, _new_columns.joined(data_obj, left_on, right_on, schema), progress)

    def alter_columns(self, *alterations: Mapping[str, Any]) -> None:
        """Each alteration has a `path`, and a new `name`, `nullable` or `data_type` for it."""
        keys = ("path", "name", "nullable", "data_type")
        for alteration in alterations:
            if "path" not in alteration or not set(alteration) <= set(keys):
                raise ValueError(f"an alteration has a path and any of {keys[1:]}: {alteration}")
        rows = [tuple(alteration.get(key) for key in keys) for alteration in alterations]
        self._change(lambda table: table.alter_columns(rows))

    def drop_columns(self, columns: Sequence[str]) -> None:
        """Drops columns or nested fields. Their bytes stay until compaction and cleanup."""
        self._change(lambda table: table.drop_columns(columns))

    @property
    def metadata(self) -> dict[str, str]:
        """The table's own metadata, which is apart from its schema's."""
        return self._table.metadata()

    @property
    def schema_metadata(self) -> dict[str, str]:
        return {k.decode(): v.decode() for k, v in (self._table.schema.metadata or {}).items()}

    def config(self) -> dict[str, str]:
        return self._table.config()

    def update_metadata(self, values: MetadataChanges, *, replace: bool = False) -> dict[str, str]:
        """Sets keys, or with `None` removes them. `replace` removes all the others."""
        self._change(lambda table: table.update_metadata(dict(values), replace))
        return self.metadata

    def update_config(self, values: MetadataChanges, *, replace: bool = False) -> dict[str, str]:
        """Like `update_metadata`, for the table's settings."""
        self._change(lambda table: table.update_config(dict(values), replace))
        return self.config()

    def delete_config_keys(self, keys: Iterable[str]) -> None:
        self.update_config(dict.fromkeys(keys))

    def update_schema_metadata(
        self, values: MetadataChanges, *, replace: bool = False
    ) -> dict[str, str]:
        """Like `update_metadata`, for the schema's."""
        self._change(lambda table: table.update_schema_metadata(dict(values), replace))
        return self.schema_metadata

    def update_field_metadata(
        self, field_updates: Mapping[str, MetadataChanges], *, replace: bool = False
    ) -> None:
        """Like `update_metadata`, for each column or nested field that is named."""
        changes = {path: dict(values) for path, values in field_updates.items()}
        self._change(lambda table: table.update_field_metadata(changes, replace))

    def replace_schema_metadata(self, new_metadata: Mapping[str, str]) -> None:
        self.update_schema_metadata(new_metadata, replace=True)

    def replace_field_metadata(self, field_name: str, new_metadata: Mapping[str, str]) -> None:
        self.update_field_metadata({field_name: new_metadata}, replace=True)

    @property
    def optimize(self) -> DatasetOptimizer:
        return DatasetOptimizer(self)

"""The half of `LanceDataset` that changes rows, columns and metadata.

Each call commits one version, and moves the dataset to it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict

import pyarrow as pa

from pennon import _input, _pennon
from pennon._arguments import Extras, at_least
from pennon._filters import Filter, native_filter
from pennon._merge import RETRIES, RETRY_TIMEOUT, MergeInsertBuilder
from pennon._optimizer import DatasetOptimizer
from pennon._reading import Reading
from pennon._target import new_columns, new_table
from pennon._write import Settings
from pennon.udf import BatchUDF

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
        native = Settings.of("insert", options).native(mode, self._storage_options)

        def write(table: _pennon.Table) -> _pennon.Table:
            known = new_table if mode.lower() == "overwrite" else lambda: table.schema
            return _pennon.insert(table, _input.stream(data, schema, known), native)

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
    ) -> None:
        """Adds columns without rewriting the others. `transforms` is one of:

        - a dict of new names and SQL expressions;
        - a function from a batch of `read_columns` to a batch or frame of the new columns;
        - a field, a list of fields or a schema, for columns that are all null;
        - anything that `write_dataset` takes, with one row for each of the table's.

        A struct that the table has already gains the fields given.
        """
        at_least(1, batch_size=batch_size)
        if isinstance(transforms, pa.Field):
            transforms = [transforms]
        if isinstance(transforms, pa.Schema) or _is_list_of(pa.Field, transforms):
            self._change(lambda table: table.add_null_columns(pa.schema(transforms)))
        elif isinstance(transforms, Mapping) and _is_list_of(str, list(transforms.values())):
            self._change(lambda table: table.add_columns(list(transforms.items())))
        elif callable(transforms):
            self._add_computed(transforms, _pennon.Projection(read_columns), batch_size)
        else:
            data = _input.stream(transforms, reader_schema, new_columns)
            self._change(lambda table: table.add_columns_from(data))

    def _add_computed(
        self, function: Callable[..., Any], read: _pennon.Projection, batch_size: int | None
    ) -> None:
        schema = function.output_schema if isinstance(function, BatchUDF) else None

        def compute(batch: pa.RecordBatch) -> pa.RecordBatch:
            return _input.one_batch(function(batch), schema, new_columns)

        self._change(lambda table: table.add_columns_with(compute, read, batch_size, schema))

    def merge(
        self,
        data_obj: Any,
        left_on: str,
        right_on: str | None = None,
        schema: pa.Schema | None = None,
    ) -> None:
        """Adds the columns of `data_obj` by a left join. Rows without a match get nulls.

        `left_on` may be `_rowid` or `_rowaddr`.
        """
        data = _input.stream(data_obj, schema, new_columns)
        self._change(lambda table: table.add_columns_by_key(data, left_on, right_on or left_on))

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


def _is_list_of(kind: type, items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(i, kind) for i in items)

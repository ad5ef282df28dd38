"""The rules of writing, which the DuckDB store and the Spark store share.

1. A pinned address is never written.
2. An absent table is created and an existing one appended to; racing first writers all land.
3. No write changes a vector column's width.
4. Declared vector lengths are checked first, and vectors are stored at their fixed width.
5. Overwriting needs `allow_overwrite`.
6. A table in a namespace is written where the namespace says.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.dataset
from feast.errors import SavedDatasetLocationAlreadyExists
from feast.feature_logging import LoggingSource
from feast.feature_view import FeatureView
from feast.repo_config import RepoConfig

import pennon
from pennon import namespace
from pennon.errors import AlreadyExistsError, InvalidInputError, SchemaMismatchError
from pennon.feast import _columns
from pennon.feast._address import Address, TableLocation, find, locate
from pennon.feast._columns import Widths, declared_widths, stored_widths
from pennon.feast._source import LanceSource, schema_of, stored_name
from pennon.feast._storage import LanceLoggingDestination, SavedDatasetLanceStorage


class Rows(Protocol):
    """Rows to be written, wherever they are held."""

    def lists(self) -> list[str]:
        """The columns that hold lists."""

    def first_other_width(self, column: str, width: int | None) -> tuple[int, int] | None:
        """The first row whose list is not null and not `width` long, with its length."""

    def fit(self, schema: pa.Schema | None, widths: Widths) -> Rows:
        """These rows in the types of `schema`, and otherwise with vectors of fixed `widths`."""

    def write(self, location: TableLocation, mode: str, base: pennon.LanceDataset | None) -> int:
        """Commits the rows, and returns the version. A lost "create" is `AlreadyExistsError`."""


class ArrowRows:
    """Rows in this process."""

    def __init__(self, table: pa.Table, schema: pa.Schema | None = None) -> None:
        self.table = table
        self.schema = table.schema if schema is None else schema

    def lists(self) -> list[str]:
        return [field.name for field in self.table.schema if _columns.is_list(field.type)]

    def first_other_width(self, column: str, width: int | None) -> tuple[int, int] | None:
        return _columns.first_other_width(self.table[column], width)

    def fit(self, schema: pa.Schema | None, widths: Widths) -> Rows:
        def fixed(field: pa.Field) -> pa.Field:
            if not (widths.get(field.name) and _columns.is_list(field.type)):
                return field
            return field.with_type(pa.list_(field.type.value_type, widths[field.name]))

        given = self.table.schema.remove_metadata() if schema is None else schema
        wanted = pa.schema([fixed(field) for field in given], given.metadata)
        return type(self)(_columns.convert(self.table, wanted), wanted)

    def write(self, location: TableLocation, mode: str, base: pennon.LanceDataset | None) -> int:
        schema = None if mode == "append" else self.schema
        options = location.storage_options
        return pennon.write_dataset(
            self.table, location.uri, schema, mode, storage_options=options
        ).version


Hold = Callable[[pa.Table], Rows]


def push(
    config: RepoConfig,
    view: FeatureView,
    source: LanceSource,
    table: pa.Table,
    hold: Hold,
    progress: Callable[[int], object] | None,
) -> None:
    """Appends to a feature view's source. Feast has renamed the columns by its field mapping."""
    table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
    table = table.rename_columns([stored_name(source, name) for name in table.column_names])
    widths = {stored_name(source, name): n for name, n in declared_widths(view.features).items()}
    _write(config, source, hold(table), widths, "append", source.schema)
    if progress:
        progress(table.num_rows)


def log(
    config: RepoConfig,
    destination: LanceLoggingDestination,
    source: LoggingSource,
    data: pa.Table | Path,
    hold: Hold,
) -> None:
    """Appends logged features, given as a table or as Parquet files."""
    table = pyarrow.dataset.dataset(data).to_table() if isinstance(data, Path) else data
    service = getattr(source, "_feature_service", None)
    widths = {
        f"{view.name_to_use()}__{name}": width
        for view in (service.feature_view_projections if service else [])
        for name, width in declared_widths(view.features).items()
    }
    _write(config, destination, hold(table), widths, "append")


def save(
    config: RepoConfig,
    storage: SavedDatasetLanceStorage,
    rows: Rows,
    widths: Widths,
    allow_overwrite: bool,
) -> None:
    """Writes a saved dataset, and tags and records its version."""
    mode = "overwrite" if allow_overwrite else "create"
    location, version = _write(config, storage, rows, widths, mode)
    location.open(version).tags.create(f"feast-saved-{version}", version)
    storage.saved_version = version


def retrieved_widths(
    config: RepoConfig, views: list[FeatureView], refs: list[str], full_names: bool
) -> Widths:
    """The vectors among the features that a retrieval returns, by their names in its result."""
    widths: Widths = {}
    for view in views:
        source = view.batch_source
        stored = stored_widths(schema_of(source, config)) if isinstance(source, LanceSource) else {}
        mapping = source.field_mapping if source else {}
        stored = {mapping.get(name, name): width for name, width in stored.items()}
        prefix = f"{view.projection.name_alias or view.name}__" if full_names else ""
        for name, width in (declared_widths(view.features) | stored).items():
            if f"{view.projection.name_to_use()}:{name}" in refs:
                widths[prefix + name] = width
    return widths


def _write(
    config: RepoConfig,
    address: Address,
    rows: Rows,
    declared: Widths,
    mode: str,
    declared_schema: pa.Schema | None = None,
) -> tuple[TableLocation, int]:
    if address._pin is not None:
        pin = f"tag {address.tag!r}" if address.version is None else f"version {address.version}"
        raise InvalidInputError(
            f"{address._label!r} is pinned to {pin} and would never see this write: "
            "write through a source that is not pinned"
        )
    lengths: Widths = {name: width for name, width in declared.items() if width}
    _check_widths(rows, lengths, "its feature view declares vector_length")
    location = find(address, config)
    base = location.latest() if location else None
    if base is None:
        fitted = _fit(rows, declared, declared_schema, keep_types=True)
        with suppress(AlreadyExistsError):
            location = location or _declare(address, config)
            return location, fitted.write(location, "create", None)
        # Another first writer won, and the rules now hold against its table.
        location = location or locate(address, config)
        base = location.open()
    if mode == "create":
        raise SavedDatasetLocationAlreadyExists(location=address._label)
    assert location is not None
    return location, _fit(rows, declared, base.schema, mode == "append").write(location, mode, base)


def _declare(address: Address, config: RepoConfig) -> TableLocation:
    try:
        return locate(address, config, "create")
    except Exception as error:
        if getattr(error, "code", None) == namespace.TableAlreadyExistsError.code:
            raise AlreadyExistsError(str(error)) from error
        raise


def _fit(rows: Rows, declared: Widths, schema: pa.Schema | None, keep_types: bool) -> Rows:
    """Checks `rows` against the widths in the table's `schema`, and readies them for it."""
    stored = stored_widths(schema)
    widths = declared | _check_widths(rows, stored, "the table's vectors have width")
    unknown: Widths = {name: None for name, width in widths.items() if width is None}
    widths |= _check_widths(rows, unknown, "the first vector has width")
    return rows.fit(schema if keep_types else None, widths)


def _check_widths(rows: Rows, widths: Widths, expectation: str) -> Widths:
    """Returns the widths of those columns that `rows` has. An unknown one is its first vector's."""
    checked: Widths = {}
    for name in filter(widths.__contains__, rows.lists()):
        width = widths[name]
        if width is None and (first := rows.first_other_width(name, None)):
            width = first[1]
        if width is not None and (other := rows.first_other_width(name, width)):
            raise SchemaMismatchError(
                f"column {name!r} has width {other[1]} in row {other[0]}, but {expectation} {width}"
            )
        checked[name] = width
    return checked

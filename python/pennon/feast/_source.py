"""`LanceSource`: a Lance table as a Feast data source."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa
from feast.data_source import DataSource
from feast.feature_view import FeatureView
from feast.infra.data_sources.contrib.lance import lance_source
from feast.protos.feast.core.DataSource_pb2 import DataSource as DataSourceProto
from feast.repo_config import RepoConfig
from feast.type_map import pa_to_feast_value_type
from feast.value_type import ValueType

import pennon
from pennon.errors import NotFoundError
from pennon.feast._address import Address, TableLocation, find, locate
from pennon.feast._columns import is_list, with_blobs_as_bytes

_FEAST_FIELDS = ("name", "timestamp_field", "created_timestamp_column", "description", "owner")


class LanceSource(Address, DataSource):
    """A Lance table, given by `uri`, or by `namespace_impl`, `namespace_properties` and `table_id`.

    `version` or `tag` pins it, which makes it read-only. `schema` describes a table that does not
    exist yet, and is the schema it will be created with. `storage_options` reach an object store.
    Blobs are served as bytes, and external ones only from under `external_blob_prefixes`.
    """

    __module__ = "pennon.feast"  # The registry keeps this path for good.

    def __init__(
        self,
        *,
        name: str | None = None,
        schema: pa.Schema | None = None,
        timestamp_field: str | None = None,
        created_timestamp_column: str | None = None,
        field_mapping: Mapping[str, str] | None = None,
        description: str = "",
        tags: Mapping[str, str] | None = None,
        owner: str = "",
        **address: Any,
    ) -> None:
        Address.__init__(self, **address)
        self.schema = None if schema is None else pa.schema(schema)
        DataSource.__init__(
            self,
            name=name or self._label,
            timestamp_field=timestamp_field,
            created_timestamp_column=created_timestamp_column,
            field_mapping=dict(field_mapping or {}),
            description=description,
            tags=dict(tags or {}),
            owner=owner,
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LanceSource):
            return False
        same_table = (self.arguments(), self.schema) == (other.arguments(), other.schema)
        return same_table and bool(DataSource.__eq__(self, other))

    __hash__ = DataSource.__hash__

    def source_type(self) -> DataSourceProto.SourceType.ValueType:
        return DataSourceProto.CUSTOM_SOURCE

    def _to_proto_impl(self) -> DataSourceProto:
        options = self.arguments()
        if self.schema is not None:
            options["schema"] = base64.b64encode(self.schema.serialize()).decode()
        configuration = json.dumps(options, sort_keys=True).encode()
        return DataSourceProto(
            type=self.source_type(),
            data_source_class_type="pennon.feast.LanceSource",
            custom_options=DataSourceProto.CustomSourceOptions(configuration=configuration),
            field_mapping=self.field_mapping,
            tags=self.tags,
            **{name: getattr(self, name) for name in _FEAST_FIELDS},
        )

    @staticmethod
    def from_proto(data_source: DataSourceProto) -> LanceSource:
        options = json.loads(data_source.custom_options.configuration)
        if "schema" in options:
            options["schema"] = pa.ipc.read_schema(
                pa.py_buffer(base64.b64decode(options["schema"]))
            )
        options |= {name: getattr(data_source, name) for name in _FEAST_FIELDS}
        return LanceSource(
            field_mapping=data_source.field_mapping, tags=data_source.tags, **options
        )

    def validate(self, config: RepoConfig) -> None:
        schema_of(self, config)

    @staticmethod
    def source_datatype_to_feast_value_type() -> Callable[[str], ValueType]:
        return pa_to_feast_value_type

    def get_table_column_names_and_types(self, config: RepoConfig) -> Iterable[tuple[str, str]]:
        schema = with_blobs_as_bytes(schema_of(self, config))
        return [(field.name, str(_plain(field.type))) for field in schema]

    def get_table_query_string(self) -> str:
        """The source's name, as the SQL of an `entity_df` needs it."""
        return '"{}"'.format(self.name.replace('"', '""'))


def as_ours(source: DataSource) -> DataSource:
    """Feast's own Lance source as one of these; any other as it is."""
    if not isinstance(source, lance_source.LanceSource):
        return source
    place: dict[str, Any] = (
        {"namespace_impl": source.namespace_impl, "table_id": source.table_id}
        if source.is_catalog_based
        else {"uri": source.uri}
    )
    pin: dict[str, Any] = {
        "version": source.table_format.version,
        "tag": source.table_format.tag or None,
    }
    described = {name: getattr(source, name) for name in _FEAST_FIELDS}
    ours = LanceSource(field_mapping=source.field_mapping, **place, **pin, **described)

    def from_here(uri: str) -> str:
        """Its relative paths start at the current folder."""
        return uri if ":/" in uri or uri.startswith("~") else os.path.abspath(uri)

    # The registry has its secrets already, so there are none to withhold.
    ours.uri = from_here(source.uri) if source.uri else None
    ours.storage_options = dict(source.storage_options)
    ours.namespace_properties = {
        key: from_here(value) if key == "root" else value
        for key, value in source.namespace_properties.items()
    }
    return ours


def with_source(view: FeatureView, change: Callable[[DataSource], DataSource]) -> FeatureView:
    twin = object.__new__(type(view))  # `copy` would run the constructor, and lose attributes.
    vars(twin).update(vars(view))
    if view.batch_source:
        twin.batch_source = change(view.batch_source)
        if isinstance(view.data_source, LanceSource | lance_source.LanceSource):
            twin.data_source = twin.batch_source
    return twin


class LanceSchemas:
    """What `feast apply` asks an offline store, which Feast's own source would ask pylance."""

    def validate_data_source(self, config: RepoConfig, data_source: DataSource) -> None:
        as_ours(data_source).validate(config)

    def get_table_column_names_and_types_from_data_source(
        self, config: RepoConfig, data_source: DataSource
    ) -> Iterable[tuple[str, str]]:
        return as_ours(data_source).get_table_column_names_and_types(config)


def open_source(
    source: LanceSource, config: RepoConfig
) -> tuple[TableLocation, pennon.LanceDataset] | None:
    """The version that `source` means; `None` if it declares a schema and has no table yet."""
    if source.schema is not None and source._pin is None:
        location = find(source, config)
        table = location.latest() if location else None
        return None if location is None or table is None else (location, table)
    try:
        location = locate(source, config)
        return location, location.open(source._pin)
    except NotFoundError as error:
        if source._pin is not None:
            raise
        advice = "for a table that the first write will create, give the source a schema="
        raise NotFoundError(f"source {source.name!r}: {error}; {advice}") from error


def schema_of(source: LanceSource, config: RepoConfig) -> pa.Schema:
    opened = open_source(source, config)
    return opened[1].schema if opened else source.schema


def stored_name(source: DataSource, name: str) -> str:
    """What the table calls the column that Feast calls `name`."""
    return next((stored for stored, own in source.field_mapping.items() if own == name), name)


def _plain(kind: pa.DataType) -> pa.DataType:
    """The nearest type whose name Feast understands; it would take `large_string` for JSON."""
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if is_list(kind):
        return pa.list_(_plain(kind.value_type))
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if pa.types.is_date(kind):
        return pa.timestamp("us")
    nearest = {
        pa.large_string(): pa.string(),
        pa.string_view(): pa.string(),
        pa.large_binary(): pa.binary(),
        pa.binary_view(): pa.binary(),
        pa.float16(): pa.float32(),
    }
    return nearest.get(kind, kind)

"""Transactions to and from the JSON in which the extension module takes and gives them."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields
from typing import Any

import pyarrow as pa

from pennon import _pennon
from pennon._arguments import Extras
from pennon._index_json import segment_as_json, segment_of
from pennon._metadata import DataFile, FragmentMetadata, file_as_json
from pennon._operations import InsertedRowsFilter, LanceOperation, Transaction
from pennon.schema import LanceSchema

Convert = Callable[[Any], Any]

_UNBUILT = Extras(
    unbuilt="compacted_sstables frag_reuse_index initial_bases mem_wal_dir_id rewritten_indices"
)


def _each(convert: Convert) -> Convert:
    return lambda items: [convert(item) for item in items]


def _by_id(convert: Convert) -> Convert:
    return lambda items: {int(id): convert(item) for id, item in (items or {}).items()}


def _map(data: dict[str, Any] | None) -> LanceOperation.UpdateMap | None:
    return None if data is None else LanceOperation.UpdateMap(**data)


def _schema(schema: LanceSchema | pa.Schema) -> Any:
    if not isinstance(schema, LanceSchema | pa.Schema):
        raise TypeError(f"a schema must be a LanceSchema or a pyarrow schema, not {type(schema)}")
    return schema._data if isinstance(schema, LanceSchema) else schema


def _to_data(value: Any) -> dict[str, Any]:
    data = {own.name: getattr(value, own.name) for own in fields(value)}
    return {name: _conversion(name)[0](member) for name, member in data.items()}


def _members(data: dict[str, Any]) -> dict[str, Any]:
    return {name: _conversion(name)[1](member) for name, member in data.items()}


# By how the name of a member ends: the way there, and the way back.
_CONVERSIONS: dict[str, tuple[Convert, Convert]] = {
    "fragments": (_each(FragmentMetadata.to_json), _each(FragmentMetadata.from_json)),
    "fragment_ids": (_each(int), list),
    "schema": (_schema, LanceSchema),
    "groups": (_each(_to_data), _each(lambda it: LanceOperation.RewriteGroup(**_members(it)))),
    "replacements": (
        _each(lambda it: (it.fragment_id, file_as_json(it.new_file))),
        _each(lambda it: LanceOperation.DataReplacementGroup(it[0], DataFile(**it[1]))),
    ),
    "rewritten_indices": (list, list),
    "indices": (_each(segment_as_json), _each(segment_of)),
    "offsets": (_by_id(list), lambda items: _by_id(bytes)(items) or None),
    "field_metadata_updates": (_by_id(asdict), lambda items: _by_id(_map)(items) or None),
    "updates": (lambda it: it and asdict(it), _map),
}


def _conversion(name: str) -> tuple[Convert, Convert]:
    found = (both for end, both in _CONVERSIONS.items() if name.endswith(end))
    return next(found, (lambda same: same, lambda same: same))


def as_json(transaction: Transaction, file_version: str | None) -> str:
    """An Arrow schema is taken as for `file_version`, or else for that of the files."""
    operation = transaction.operation
    data, name = _to_data(operation), type(operation).__name__
    _UNBUILT.check(name, {key: data[key] or None for key in data.keys() & _UNBUILT.names})
    if isinstance(operation, LanceOperation.Update):
        data["key_fields"] = getattr(operation.inserted_rows_filter, "field_ids", [])
        del data["inserted_rows_filter"]
    for key, schema in data.items():
        if isinstance(schema, pa.Schema):
            files = (file for fragment in data.get("fragments", ()) for file in fragment["files"])
            minor = max((file["file_minor_version"] for file in files), default=None)
            version = file_version or ("stable" if minor is None else f"2.{minor}")
            data[key] = json.loads(_pennon.Fragments.schema_of(schema, version))
    return json.dumps(
        {
            "read_version": transaction.read_version,
            "operation": {name: data},
            "uuid": str(transaction.uuid),
            "tag": transaction.tag,
            "properties": dict(transaction.transaction_properties or {}),
        }
    )


def transaction_of(text: str) -> Transaction:
    data = json.loads(text)
    [(name, members)] = data["operation"].items()
    if name == "Update":
        keys = members.pop("key_fields")
        members["inserted_rows_filter"] = InsertedRowsFilter(keys) if keys else None
        members["update_mode"] = "rewrite_columns" if members["fields_modified"] else "rewrite_rows"
    operation = getattr(LanceOperation, name)(**_members(members))
    return Transaction(
        data["read_version"], operation, data["uuid"], data["properties"], data["tag"]
    )

"""Schemas with the ids that tie their fields to stored columns, and Arrow schemas as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pennon import _pennon
from pennon._schema_json import json_to_schema, schema_to_json

__all__ = ["LanceField", "LanceSchema", "json_to_schema", "schema_to_json"]


@dataclass(frozen=True, repr=False)
class LanceField:
    _data: dict[str, Any]

    def __repr__(self) -> str:
        inner = self.children() or self._data["logical_type"]
        return f"LanceField({self.id()}, {self.name()!r}, {inner})"

    def name(self) -> str:
        return str(self._data["name"])

    def id(self) -> int:
        return int(self._data["id"])

    def children(self) -> list[LanceField]:
        return [LanceField(child) for child in self._data["children"]]

    @property
    def metadata(self) -> dict[str, str]:
        return {key: bytes(value).decode() for key, value in self._data["metadata"].items()}

    def is_unenforced_primary_key(self) -> bool:
        return self._data["primary_key"] is not None

    def unenforced_primary_key_position(self) -> int | None:
        return self._data["primary_key"] or None

    def is_unenforced_clustering_key(self) -> bool:
        return self._data["clustering_key"] is not None

    def unenforced_clustering_key_position(self) -> int | None:
        return self._data["clustering_key"] or None

    def to_arrow(self) -> pa.Field:
        return LanceSchema({"fields": [self._data], "metadata": {}}).to_pyarrow().field(0)

    def _walk(self) -> Iterator[LanceField]:
        yield self
        for child in self.children():
            yield from child._walk()


@dataclass(frozen=True, repr=False)
class LanceSchema:
    """`ds.lance_schema`. It pickles, and is equal to another with the same ids, names and types."""

    _data: dict[str, Any]

    def __repr__(self) -> str:
        return f"LanceSchema({self.fields()})"

    @staticmethod
    def from_pyarrow(schema: pa.Schema) -> LanceSchema:
        """As a new table would have it, with ids from 0."""
        return LanceSchema(json.loads(_pennon.Fragments.schema_of(schema, "stable")))

    def to_pyarrow(self) -> pa.Schema:
        return _pennon.Fragments.to_arrow(json.dumps(self._data))

    def fields(self) -> list[LanceField]:
        return [LanceField(field) for field in self._data["fields"]]

    def field(self, name: str) -> LanceField | None:
        """The column, or the nested field at a dotted path."""
        return self._find(name, exact_case=True)

    def field_case_insensitive(self, name: str) -> LanceField | None:
        return self._find(name, exact_case=False)

    def _find(self, path: str, exact_case: bool) -> LanceField | None:
        found = json.loads(_pennon.Fragments.field(json.dumps(self._data), path, exact_case))
        return None if found is None else LanceField(found)

    def unenforced_primary_key(self) -> list[LanceField]:
        return self._key("primary_key")

    def unenforced_clustering_key(self) -> list[LanceField]:
        return self._key("clustering_key")

    def _key(self, kind: str) -> list[LanceField]:
        parts = [f for top in self.fields() for f in top._walk() if f._data[kind] is not None]
        return sorted(parts, key=lambda part: (not part._data[kind], part._data[kind], part.id()))

"""A pyarrow schema as plain data, in pylance's form."""

import json
from typing import Any

import pyarrow as pa

from pennon import _pennon


def schema_to_json(schema: pa.Schema) -> dict[str, Any]:
    """A dict that `json.dumps` takes, with Lance's names for the types."""
    described: dict[str, Any] = json.loads(_pennon.schema_to_json(schema))
    return described


def json_to_schema(schema_json: dict[str, Any]) -> pa.Schema:
    """The schema that `schema_to_json` described."""
    return _pennon.json_to_schema(json.dumps(schema_json))

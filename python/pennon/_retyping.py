"""A schema with other types at its leaves."""

from collections.abc import Callable

import pyarrow as pa
from pyarrow import types


def retyped(schema: pa.Schema, leaf: Callable[[pa.DataType], pa.DataType]) -> pa.Schema:
    def within(field: pa.Field) -> pa.Field:
        kind = field.type
        if types.is_struct(kind):
            kind = pa.struct(map(within, kind))
        elif types.is_map(kind):
            kind = pa.map_(within(kind.key_field), within(kind.item_field))
        elif types.is_large_list(kind):
            kind = pa.large_list(within(kind.value_field))
        elif types.is_list(kind) or types.is_fixed_size_list(kind):
            kind = pa.list_(within(kind.value_field), getattr(kind, "list_size", -1))
        else:
            kind = leaf(kind)
        return field.with_type(kind)

    return pa.schema(map(within, schema), schema.metadata)

"""Vectors' widths, and the few conversions that data from pandas needs on its way to a table."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
from feast.field import Field

from pennon._blob_input import takes_values
from pennon.errors import SchemaMismatchError

# The width of each vector column. `None` is a vector of no declared length.
Widths = dict[str, int | None]


def is_list(kind: pa.DataType) -> bool:
    lists = (
        pa.ListType,
        pa.LargeListType,
        pa.FixedSizeListType,
        pa.ListViewType,
        pa.LargeListViewType,
    )
    return isinstance(kind, lists)


def with_blobs_as_bytes(schema: pa.Schema) -> pa.Schema:
    """A table's schema as Feast is given its values."""

    def shown(field: pa.Field) -> pa.Field:
        if takes_values(field):
            return pa.field(field.name, pa.large_binary(), field.nullable)
        if pa.types.is_struct(field.type):
            return field.with_type(pa.struct(map(shown, field.type)))
        if (
            is_list(field.type)
            and (item := shown(field.type.value_field)) != field.type.value_field
        ):
            return field.with_type(pa.list_(item))
        return field

    return pa.schema(map(shown, schema), schema.metadata)


def stored_widths(schema: pa.Schema | None) -> Widths:
    kinds = {field.name: getattr(field.type, "storage_type", field.type) for field in schema or []}
    return {
        name: kind.list_size for name, kind in kinds.items() if pa.types.is_fixed_size_list(kind)
    }


def declared_widths(features: Iterable[Field]) -> Widths:
    return {f.name: f.vector_length or None for f in features if f.vector_length or f.vector_index}


def first_other_width(column: pa.ChunkedArray, width: int | None) -> tuple[int, int] | None:
    """The first row whose list is not null and not `width` long, with its length."""
    lengths = pc.list_value_length(column)
    row = pc.index(pc.is_valid(lengths) if width is None else pc.not_equal(lengths, width), True)
    return None if row.as_py() < 0 else (row.as_py(), lengths[row.as_py()].as_py())


def convert(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """`table` with its numbers and times as `schema` has them. Pennon fits or refuses the rest."""
    for index, field in enumerate(table.schema):
        wanted = schema.field(field.name).type if field.name in schema.names else field.type
        if wanted != field.type and _converts(field.type, wanted):
            try:
                column = table[index]
                if pa.types.is_timestamp(field.type) and field.type.unit == "ns" != wanted.unit:
                    # Feast tells times apart to the microsecond, and no finer.
                    column = column.cast(pa.timestamp("us", field.type.tz), safe=False)
                table = table.set_column(index, field.with_type(wanted), column.cast(wanted))
            except pa.ArrowInvalid as error:
                message = f"column {field.name!r} does not fit the table's {wanted}: {error}"
                raise SchemaMismatchError(message) from None
    return table


def _converts(given: pa.DataType, wanted: pa.DataType) -> bool:
    """pandas widens floats, turns integers with nulls into floats, and drops time zones."""
    if is_list(given) and is_list(wanted):
        return given.value_type == wanted.value_type or _converts(
            given.value_type, wanted.value_type
        )
    both = (given, wanted)
    numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in both)
    return numbers or all(map(pa.types.is_timestamp, both)) or bool(pa.types.is_null(given))

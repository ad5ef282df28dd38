"""A view's keys and widths, and the conversions that data from pandas needs to enter a table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from feast.feature_view import DUMMY_ENTITY_ID
from feast.field import Field

from pennon._blob_input import takes_values
from pennon.errors import SchemaMismatchError

# The width of each vector column. `None` is a vector of no declared length.
Widths = dict[str, int | None]


def real_keys(names: Iterable[str]) -> list[str]:
    """Feast gives a view without entities a dummy one, in some calls and not in others."""
    return sorted(name for name in names if name != DUMMY_ENTITY_ID)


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


class _Dicts(pa.ExtensionArray):
    def to_numpy(self, *arguments: Any, **options: Any) -> Any:
        """Feast 0.68 takes a map only as a dict."""
        return np.array(self.storage.to_pylist(maps_as_pydicts="lossy"), object)


class _LastingMap(pa.ExtensionType):
    """A map that pandas leaves in Arrow. As lists of pairs, it could not be made a map again."""

    def __init__(self, storage: pa.DataType) -> None:
        super().__init__(storage, "pennon.feast.map")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, serialized: bytes) -> _LastingMap:
        return cls(storage)

    def __arrow_ext_class__(self) -> type:
        return _Dicts

    def to_pandas_dtype(self) -> pd.ArrowDtype:
        return pd.ArrowDtype(self)


def with_lasting_maps(table: pa.Table) -> pa.Table:
    for index, field in enumerate(table.schema):
        if pa.types.is_map(field.type):
            kind = _LastingMap(field.type)
            table = table.set_column(index, field.with_type(kind), kind.wrap_array(table[index]))
    return table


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
    """`table` with its numbers, times and maps as in `schema`. Pennon fits or refuses the rest."""
    for index, field in enumerate(table.schema):
        wanted = schema.field(field.name).type if field.name in schema.names else field.type
        if wanted != field.type and len(table):
            try:
                column = pa.chunked_array(
                    [_converted(part, wanted) for part in table[index].chunks]
                )
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                message = f"column {field.name!r} does not fit the table's {wanted}: {error}"
                raise SchemaMismatchError(message) from None
            table = table.set_column(index, field.with_type(column.type), column)
        elif wanted != field.type:
            table = table.set_column(index, field.with_type(wanted), pa.nulls(0, wanted))
    return table


def _converted(column: pa.Array, wanted: pa.DataType) -> pa.Array:
    """pandas widens floats, turns integers with nulls into floats, and drops time zones. It holds
    a map as a dict, which Arrow takes for a struct of every key in the column."""
    given, both = column.type, (column.type, wanted)
    if given == wanted:
        return column
    nulls = column.is_null() if column.null_count else None
    if pa.types.is_struct(given) and pa.types.is_map(wanted):
        items = [_converted(part, wanted.item_type) for part in column.flatten()]
        keys = pa.array([field.name for field in given], pa.string()).cast(wanted.key_type)
        return _as_maps(keys, items, wanted, len(column), nulls)
    if all(map(pa.types.is_struct, both)) and given.num_fields:
        kinds = {field.name: field.type for field in wanted}
        names = [field.name for field in given]
        parts = zip(names, column.flatten(), strict=True)
        children = [_converted(part, kinds.get(name, part.type)) for name, part in parts]
        return pa.StructArray.from_arrays(children, names, mask=nulls)
    if all(map(is_list, both)):
        items = _converted(column.flatten(), wanted.value_type)
        if items.type == given.value_type:
            return column.cast(wanted) if items.type == wanted.value_type else column
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        lists = pa.LargeListArray.from_arrays(_offsets(lengths), items, mask=nulls)
        return lists.cast(wanted) if items.type == wanted.value_type else lists
    if all(map(pa.types.is_timestamp, both)):
        # Feast tells times apart to the microsecond, and no finer.
        finer = given.unit == "ns" != wanted.unit
        return column.cast(pa.timestamp("us", given.tz) if finer else given, safe=False).cast(
            wanted
        )
    numbers = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in both)
    return column.cast(wanted) if numbers or pa.types.is_null(given) else column


def _offsets(lengths: Any) -> pa.Array:
    return pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int64())


def _as_maps(
    keys: pa.Array, items: list[pa.Array], kind: pa.DataType, rows: int, nulls: pa.Array | None
) -> pa.Array:
    """`items` has a column for each of `keys`, with nulls in the rows that lack that key."""
    valid = [part.is_valid().to_numpy(zero_copy_only=False) for part in items]
    present = np.array(valid, bool).reshape(len(items), rows).T
    row, key = np.nonzero(present)
    values = pa.concat_arrays(
        [pa.nulls(0, kind.item_type), *(p.cast(kind.item_type) for p in items)]
    )
    offsets = _offsets(present.sum(axis=1)).cast(pa.int32())
    return pa.MapArray.from_arrays(
        offsets, keys.take(key), values.take(key * rows + row), kind, mask=nulls
    )

"""Feast's values as typed columns, and back.

A *kind* is the field of Feast's `Value` message that a column's values are in. Maps, structs and
nested lists have no fixed shape, so their kind is `MESSAGE`: the whole message, serialized.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc
from feast.protos.feast.types.Value_pb2 import Value
from feast.value_type import ValueType

from pennon.errors import SchemaMismatchError
from pennon.feast._columns import first_other_width, is_list

MESSAGE = "message"
# A column whose Arrow type does not tell its kind has that in its metadata.
_KIND = b"pennon:feast:kind"
_NULL_TIME = -(2**63)
_TIME = pa.timestamp("s", "UTC")
_ITEMS = {
    "bytes": pa.binary(),
    "string": pa.string(),
    "int32": pa.int32(),
    "int64": pa.int64(),
    "double": pa.float64(),
    "float": pa.float32(),
    "bool": pa.bool_(),
    "unix_timestamp": _TIME,
}
_TEXTS = dict.fromkeys(["json", "uuid", "time_uuid", "decimal"], pa.string())
_TYPES = {
    f"{name}{shape}_val": pa.list_(item) if shape else item
    for name, item in (_ITEMS | _TEXTS).items()
    for shape in ("", "_list", "_set")
} | {MESSAGE: pa.binary()}
_PLAIN = {_TYPES[kind]: kind for name in _ITEMS for kind in (f"{name}_val", f"{name}_list_val")}


def kind_of(declared: ValueType) -> str:
    name = declared.name.lower().removeprefix("pdf_").removeprefix("image_")
    return f"{name}_val" if f"{name}_val" in _TYPES else MESSAGE


def kind_in(values: Sequence[Value]) -> str:
    """The kind of a column that its view does not declare."""
    found = next(filter(None, (value.WhichOneof("val") for value in values)), MESSAGE)
    return found if found in _TYPES else MESSAGE


def stored_kind(field: pa.Field) -> str:
    if named := (field.metadata or {}).get(_KIND):
        return str(named.decode())
    return _PLAIN[pa.list_(field.type.value_type) if is_list(field.type) else field.type]


def field_for(name: str, kind: str, width: int | None = None) -> pa.Field:
    """With a `width`, lists are vectors."""
    stored = _TYPES[kind]
    metadata = None if _PLAIN[stored] == kind else {_KIND: kind}
    if width and is_list(stored):
        stored = pa.list_(stored.value_type, width)
    return pa.field(name, stored, metadata=metadata)


def from_values(name: str, values: Sequence[Any], kind: str) -> pa.Array:
    if kind == MESSAGE:
        return pa.array([value.SerializeToString() or None for value in values], pa.binary())
    stored = _TYPES[kind]

    def other(value: Value) -> Any:
        given = value.WhichOneof("val")
        if given is None or given == "null_val":
            return None
        if given not in _TYPES:
            raise SchemaMismatchError(f"{name!r} is stored as {stored}, and was given a {given}")
        return raw(fitted(from_values(name, [value], given), pa.field(name, stored)))[0]

    if is_list(stored):
        items = [getattr(v, kind).val[:] if v.HasField(kind) else other(v) for v in values]
    else:
        items = [getattr(v, kind) if v.HasField(kind) else other(v) for v in values]
    if stored == _TIME:
        items = [None if item == _NULL_TIME else item for item in items]
    return pa.array(items, stored)


def from_arrow(column: pa.ChunkedArray, kind: str) -> pa.ChunkedArray | None:
    """`column` as Feast would convert it, or `None` if only Feast can tell how."""
    given, stored = column.type, _TYPES[kind]
    if _PLAIN[stored] != kind or is_list(given) != is_list(stored):
        return None
    items = pc.list_flatten(column) if is_list(given) else column
    if is_list(given) and (items.null_count or pc.min(pc.list_value_length(column)).as_py() == 0):
        return None
    item = stored.value_type if is_list(stored) else stored
    large = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}
    families = pa.types.is_integer, pa.types.is_floating
    same = large.get(items.type, items.type) == item != _TIME
    if not (same or any(family(items.type) and family(item) for family in families)):
        return None
    column = column.cast(stored)
    return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(stored) else column


def fitted(column: Any, field: pa.Field) -> Any:
    """`column` in the type of `field`. Only the rounding of floats may change a value."""
    width = field.type.list_size if pa.types.is_fixed_size_list(field.type) else None
    if width and is_list(column.type) and (other := first_other_width(column, width)):
        raise SchemaMismatchError(
            f"{field.name!r} holds vectors of {width} values, and row {other[0]} has {other[1]}"
        )
    try:
        return column.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise SchemaMismatchError(f"{field.name!r} is stored as {field.type}: {error}") from None


def raw(column: Any) -> list[Any]:
    """The values as a message has them: times are numbers."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.int64())
    elif is_list(kind) and kind.value_type == _TIME:
        column = column.cast(pa.list_(pa.int64()))
    return list(column.to_pylist())


def to_value(item: Any, kind: str) -> Value:
    """The message of a raw value."""
    if item is None:
        return Value()
    if kind == MESSAGE:
        return cast(Value, Value.FromString(item))
    given: Any = {"val": item} if type(item) is list else item
    return Value(**{kind: given})


def append(values: Any, items: list[Any], kind: str) -> None:
    """Adds the messages of raw values to a repeated field."""
    add = values.add
    for item in items:
        value = add()
        if item is None:
            continue
        if type(item) is list:
            inner = getattr(value, kind)
            inner.SetInParent()
            inner.val.extend(item)
        elif kind == MESSAGE:
            value.ParseFromString(item)
        else:
            setattr(value, kind, item)

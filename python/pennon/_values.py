"""Python values as an Arrow array that suits a table's column.

The column only guides how values are read: a dict as a map, a float at the column's width. Each
still has a type of its own, so the write refuses one that would change. Converting straight to the
column's type would cut off fractions of seconds, drop unknown keys and spell text out as a list.
"""

import itertools
import json
import sys
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pennon._blob_input import takes_values
from pennon._exact import inferred
from pennon.blob import blob_array

_LARGEST_FLOAT = {16: 65504.0, 32: 3.4028235e38}
_SINGLE = (str, bytes, bytearray, memoryview, Mapping, pa.Scalar)


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_sequence(value: Any) -> bool:
    """Whether `value` can be a list, or a column: text, a dict and a file cannot."""
    if isinstance(value, _SINGLE) or hasattr(value, "read") or getattr(value, "ndim", 1) == 0:
        return False
    return isinstance(value, Iterable)


def storage_of(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind)


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_matrix(values: Any) -> bool:
    return is_instance(values, "numpy", "ndarray") and values.ndim > 1


def from_matrix(values: Any) -> pa.Array:
    """Vectors from two dimensions, and lists of them from more."""
    array = pa.array(values.ravel())
    for width in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, width)
    return array


def column(values: Any, field: pa.Field | None) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if field is None:
        return from_matrix(values) if is_matrix(values) else inferred(values)
    kind = storage_of(field.type)
    if is_matrix(values) and not hasattr(field.type, "shape"):
        return _rounded(from_matrix(values), kind)
    if _is_plain(kind.value_field if is_list(field.type) else field):
        return _rounded(inferred(values), kind)
    if is_instance(values, "pandas", "Series"):
        values = values.astype(object).where(values.notna(), None)
    return _guided([v.as_py() if isinstance(v, pa.Scalar) else v for v in values], field)


def _is_plain(field: pa.Field) -> bool:
    """Whether pyarrow reads the field's values as they are meant."""
    kind = field.type
    return not (types.is_nested(kind) or kind == pa.uint64() or hasattr(kind, "storage_type"))


def _guided(values: list[Any], field: pa.Field) -> pa.Array:
    kind, present = storage_of(field.type), [value for value in values if value is not None]
    extension = getattr(field.type, "extension_name", None)
    if not present:
        return pa.nulls(len(values))
    if takes_values(field):
        described = isinstance(present[0], Mapping) and not {"data", "uri"} & present[0].keys()
        return pa.array(values) if described else blob_array(values).storage
    if extension == "arrow.json":
        return pa.array([v if isinstance(v, str | bytes | None) else _json(v) for v in values])
    if extension == "arrow.uuid":
        return pa.array([str(v) if isinstance(v, uuid.UUID) else v for v in values])
    if kind == pa.uint64() and all(type(v) is int and 0 <= v < 1 << 64 for v in present):
        return pa.array(values, kind)
    if types.is_struct(kind) and all(isinstance(value, Mapping) for value in present):
        return _structs(values, kind)
    if types.is_map(kind) and all(isinstance(v, Mapping) or is_sequence(v) for v in present):
        return _maps(values, kind)
    if is_list(kind) and all(map(is_sequence, present)):
        shape = tuple(getattr(field.type, "shape", ()))
        flat = [v.ravel() if is_matrix(v) and v.shape == shape else v for v in values]
        offsets, items, mask = _flattened(flat)
        return pa.LargeListArray.from_arrays(offsets, column(items, kind.value_field), mask=mask)
    return _rounded(inferred(values), kind)


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False)


def _nulls(values: list[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _structs(values: list[Any], kind: pa.StructType) -> pa.Array:
    fields = {field.name: field for field in kind}
    names = list(dict.fromkeys(name for value in values for name in value or ()))
    if not names:
        return pa.array(values, pa.struct([]))
    children = [
        column([value.get(name) if value else None for value in values], fields.get(name))
        for name in names
    ]
    return pa.StructArray.from_arrays(children, names, mask=_nulls(values))


def _flattened(lists: list[Any]) -> tuple[list[int], list[Any], pa.Array]:
    present = [() if items is None else list(items) for items in lists]
    offsets = list(itertools.accumulate(map(len, present), initial=0))
    return offsets, list(itertools.chain.from_iterable(present)), _nulls(lists)


def _maps(values: list[Any], kind: pa.MapType) -> pa.Array:
    offsets, entries, mask = _flattened(
        [v.items() if isinstance(v, Mapping) else v for v in values]
    )
    pairs = [(e["key"], e["value"]) if isinstance(e, Mapping) else e for e in entries]
    if not all(is_sequence(pair) and len(pair) == 2 for pair in pairs):
        raise pa.ArrowTypeError("a map is a dict, or a list of pairs")
    keys = (
        column([key for key, _ in pairs], kind.key_field) if pairs else pa.array([], kind.key_type)
    )
    items = column([item for _, item in pairs], kind.item_field)
    return pa.MapArray.from_arrays(offsets, keys, items, mask=mask)


def _rounded(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """`array` with its floats as narrow as those of `kind`, unless one is too large for that."""
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([_rounded(chunk, kind) for chunk in array.chunks])
    given = array.type
    if isinstance(given, pa.ListType | pa.FixedSizeListType) and is_list(kind):
        items = _rounded(array.values, kind.value_type)
        if items.type == given.value_type:
            return array
        return pa.Array.from_buffers(
            pa.list_(items.type, getattr(given, "list_size", -1)),
            len(array),
            array.buffers()[: given.num_buffers],
            children=[items],
        )
    kind = kind.value_type if types.is_dictionary(kind) else kind
    if not (types.is_floating(given) and types.is_floating(kind)):
        return array
    if kind.bit_width >= given.bit_width:
        return array
    largest = pc.max(pc.abs(array.filter(pc.is_finite(array)))).as_py() or 0
    return array.cast(kind) if largest <= _LARGEST_FLOAT[kind.bit_width] else array

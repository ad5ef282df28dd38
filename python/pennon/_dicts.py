"""Dicts as rows or as batches of columns: telling which is meant, and making tables of them."""

import functools
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow import types

from pennon import _blob_input, _exact, _values
from pennon._target import Target
from pennon._values import is_list, is_sequence, storage_of
from pennon.errors import SchemaMismatchError

# The keys that a dict has, each with those of its own value if that is a struct.
Shape: TypeAlias = frozenset[tuple[str, "Shape"]] | None


def is_row(given: Mapping[str, Any], target: Target, arrays_settle: bool = True) -> bool | None:
    """Whether a dict is one row, or a batch of columns; `None` if it could be either."""
    if not all(map(is_sequence, given.values())):
        return True
    if arrays_settle and any(map(_is_array, given.values())):
        return False
    known = (name for name in given if name in target.fields)
    verdicts = {_is_value(given[name], target.fields[name].type) for name in known}
    return False if False in verdicts else True if True in verdicts else None


def _is_array(value: Any) -> bool:
    return hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__")


def _is_value(value: Any, kind: pa.DataType) -> bool | None:
    """Whether `value` is as deep as one value of `kind`; `None` if nothing in it tells."""
    if value is None or types.is_null(kind):
        return None
    if hasattr(kind, "shape") and _values.is_matrix(value):
        return value.shape in (tuple(kind.shape), (kind.storage_type.list_size,))
    kind = storage_of(kind)
    if types.is_map(kind) and isinstance(value, Mapping):
        return True
    if not (is_list(kind) or types.is_map(kind)):
        return not is_sequence(value)
    if not is_sequence(value) or isinstance(value, Iterator):
        return False
    verdicts = (
        _is_pair(item) if types.is_map(kind) else _is_value(item, kind.value_type) for item in value
    )
    return next((verdict for verdict in verdicts if verdict is not None), None)


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and not is_sequence(item[0])


def from_rows(rows: Sequence[Mapping[str, Any]], target: Target) -> Iterator[pa.Table]:
    """One table; or where what a row omits must stay omitted, one for each set of keys."""
    if not target.partial:
        yield _of_rows(rows, target, target.schema)
        return
    structs, groups = _structs_among(target.fields), dict[Shape, list[Mapping[str, Any]]]()
    for row in rows:
        groups.setdefault(_shape(row, structs), []).append(row)
    for shape, alike in groups.items():
        yield _of_rows(alike, target, narrowed(target.schema, shape))


def from_columns(given: Mapping[str, Any], target: Target) -> Iterator[pa.Table]:
    """Like `from_rows`, since the dicts in a column may have different keys too."""
    given = {name: list(v) if isinstance(v, Iterator) else v for name, v in given.items()}
    for shape, rows in groups(given, target):
        part = given if rows is None else {name: _take(v, rows) for name, v in given.items()}
        yield _table(part, target, narrowed(target.schema, shape))


def groups(columns: Any, target: Target) -> list[tuple[Shape, list[int] | None]]:
    """The shapes of the rows of a dict or a frame, each with its rows, or `None` for all."""
    if not target.partial:
        return [(None, None)]
    structs = _structs_among(target.fields)
    loose = [n for n in columns if n in structs and not isinstance(columns[n], _ARROW)]
    whole = dict.fromkeys(columns)
    found: dict[Shape, list[int]] = {}
    for row, values in enumerate(zip(*(columns[name] for name in loose), strict=True)):
        shape = _shape(whole | dict(zip(loose, values, strict=True)), structs)
        found.setdefault(shape, []).append(row)
    if len(found) > 1:
        return list(found.items())
    return [(next(iter(found), _shape(whole, structs)), None)]


_ARROW = (pa.Array, pa.ChunkedArray)
Structs: TypeAlias = dict[str, "Structs"]


def _take(values: Any, rows: list[int]) -> Any:
    if _values.is_instance(values, "numpy", "ndarray"):
        return values[rows]
    return values.take(rows) if hasattr(values, "take") else [values[row] for row in rows]


def _is_struct(field: pa.Field) -> bool:
    return types.is_struct(storage_of(field.type)) and not _blob_input.takes_values(field)


def _item(field: pa.Field) -> pa.Field:
    """What a list holds, through any depth of lists."""
    return _item(field.type.value_field) if is_list(field.type) else field


def _structs_among(fields: Mapping[str, pa.Field]) -> Structs:
    return {
        name: _structs_among({child.name: child for child in storage_of(_item(field).type)})
        for name, field in fields.items()
        if _is_struct(_item(field))
    }


def _shape(value: Any, structs: Structs) -> Shape:
    """A list has every key that one of its dicts has."""
    if isinstance(value, Mapping):
        return frozenset(
            (name, _shape(inner, structs[name]) if name in structs else None)
            for name, inner in value.items()
        )
    items = value if is_sequence(value) and not isinstance(value, Iterator) else ()
    return functools.reduce(_union, {_shape(item, structs) for item in items}, None)


def _union(one: Shape, other: Shape) -> Shape:
    if one is None or other is None:
        return other if one is None else one
    left, right = dict(one), dict(other)
    return frozenset((name, _union(left.get(name), right.get(name))) for name in left | right)


def shape_of(fields: Any) -> Shape:
    """The shape that every row of these Arrow fields has."""
    kinds = {field.name: _item(field).type for field in fields}
    return frozenset((n, shape_of(k) if types.is_struct(k) else None) for n, k in kinds.items())


def narrowed(schema: pa.Schema | None, shape: Shape) -> pa.Schema | None:
    """`schema` without the columns and fields that `shape` lacks."""

    def within(fields: Any, shape: Shape) -> list[pa.Field]:
        given = dict(shape or ())
        return [cut(field, given[field.name]) for field in fields if field.name in given]

    def cut(field: pa.Field, shape: Shape) -> pa.Field:
        if shape is None or not _is_struct(_item(field)):
            return field
        if is_list(field.type):
            return field.with_type(pa.large_list(cut(field.type.value_field, shape)))
        return field.with_type(pa.struct(within(storage_of(field.type), shape)))

    return schema if schema is None or shape is None else pa.schema(within(schema, shape))


def _of_rows(
    rows: Sequence[Mapping[str, Any]], target: Target, schema: pa.Schema | None
) -> pa.Table:
    # pyarrow would look at the first row alone, and drop the keys that only later ones have.
    names = dict.fromkeys(name for row in rows for name in row) if schema is None else schema.names
    if not names:
        raise SchemaMismatchError("some rows have no keys, or none that names a column")
    return _table({name: [row.get(name) for row in rows] for name in names}, target, schema)


def _uuids_as_bytes(value: Any) -> Any:
    """pyarrow 21 has a type for UUIDs, but does not take Python's."""
    if isinstance(value, Mapping):
        return {key: _uuids_as_bytes(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_uuids_as_bytes, value))
    return value.bytes if isinstance(value, uuid.UUID) else value


def _table(given: Mapping[str, Any], target: Target, schema: pa.Schema | None) -> pa.Table:
    columns = {}
    for name, values in given.items():
        try:
            if schema is None:
                columns[name] = _values.column(values, target.fields.get(name))
            elif name in target.fields:
                _exact.check(values, storage_of(target.fields[name].type))
                if isinstance(values, list) and "arrow.uuid" in str(target.fields[name].type):
                    values = [_uuids_as_bytes(value) for value in values]
                columns[name] = _values.from_matrix(values) if _values.is_matrix(values) else values
        except (pa.ArrowException, OverflowError) as error:
            raise type(error)(f"column {name!r}: {error}") from error
    if schema is None:
        return pa.table(columns)
    return pa.Table.from_pydict(_blob_input.columns(columns, schema), schema)

"""Guards where pyarrow would change a Python value without a word."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import chain
from numbers import Integral, Number
from typing import Any

import pyarrow as pa
from pyarrow import types

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType)


def inferred(values: Any) -> pa.Array:
    """`pa.array`, which by itself drops nanoseconds, and the time of a datetime among dates."""
    array = pa.array(values)
    if not (_are_objects(values) and _has_times(array.type)):
        return array
    kind = _fine_enough(list(values), array.type)
    return array if kind == array.type else pa.array(values, kind)


def check(values: Any, kind: pa.DataType) -> None:
    """Refuses a fraction that `kind` would cut off, and text that it would spell out as a list."""
    if not (_are_objects(values) and (kind.num_fields or types.is_integer(kind))):
        return
    classes = set(map(type, values))
    if isinstance(kind, _LISTS):
        if any(issubclass(one, str | bytes | Mapping) for one in classes):
            raise pa.ArrowTypeError(f"text, bytes or a dict is not a {kind}; put it in a list")
        if types.is_integer(kind.value_type) and _are_whole(values, classes):
            return
        if kind.value_type.num_fields or types.is_integer(kind.value_type):
            check(_items(values), kind.value_type)
    elif types.is_struct(kind):
        for field in kind:
            check(_fields(values, field.name), field.type)
    elif types.is_map(kind):
        pairs = _items(v.items() if isinstance(v, Mapping) else v for v in values)
        check([pair[-1] for pair in pairs if isinstance(pair, tuple)], kind.item_type)
    elif fractional := {
        c for c in classes if issubclass(c, Number) and not issubclass(c, Integral)
    }:
        for value in values:
            if type(value) in fractional and value % 1:
                raise pa.ArrowInvalid(f"{value} is not a whole number, as {kind} needs; round it")


def _are_whole(lists: Any, classes: set[type]) -> bool:
    """The quick way for lists of tokens: one fraction among them makes the sum another type."""
    try:
        return classes == {list} and type(sum(map(sum, lists))) is int
    except TypeError:
        return False


def _are_objects(values: Any) -> bool:
    return isinstance(values, list | tuple) or str(getattr(values, "dtype", "")) == "object"


def _has_times(kind: pa.DataType) -> bool:
    inner = (kind.field(at).type for at in range(kind.num_fields))
    return types.is_temporal(kind) or any(map(_has_times, inner))


def _items(lists: Iterable[Any]) -> list[Any]:
    """Arrays have a type of their own, from which pyarrow converts safely."""
    plain = (v for v in lists if isinstance(v, Iterable) and not isinstance(v, pa.Scalar))
    return list(chain.from_iterable(v for v in plain if _are_objects(v) or not hasattr(v, "dtype")))


def _fields(structs: Iterable[Any], name: str) -> list[Any]:
    return [value.get(name) for value in structs if isinstance(value, Mapping)]


def _fine_enough(values: list[Any], kind: pa.DataType) -> pa.DataType:
    if not _has_times(kind):
        return kind
    if types.is_list(kind):
        return pa.list_(_fine_enough(_items(values), kind.value_type))
    if types.is_struct(kind):
        return pa.struct({f.name: _fine_enough(_fields(values, f.name), f.type) for f in kind})
    if types.is_date(kind) and any(isinstance(value, datetime) for value in values):
        raise pa.ArrowTypeError("it mixes dates and datetimes; make them all one or the other")
    if types.is_timestamp(kind) and any(getattr(v, "nanosecond", 0) > 0 for v in values):
        return pa.timestamp("ns", kind.tz)
    if types.is_duration(kind) and any(getattr(v, "nanoseconds", 0) > 0 for v in values):
        return pa.duration("ns")
    return kind

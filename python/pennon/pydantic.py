"""Arrow schemas from the models of Pydantic 2, and types for vectors in them."""

from __future__ import annotations

import enum
import types
import typing
import uuid
from abc import ABC, abstractmethod
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Literal

import pyarrow as pa
import pydantic
from pydantic.fields import FieldInfo
from pydantic_core import core_schema

__all__ = [
    "FixedSizeListMixin",
    "MultiVector",
    "Vector",
    "get_extras",
    "is_nullable",
    "pydantic_to_schema",
]

_FLOAT32 = pa.float32()
_PLAIN: dict[Any, pa.DataType] = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
    uuid.UUID: pa.uuid(),
}


class FixedSizeListMixin(ABC):
    """The base of the types that `Vector` and `MultiVector` make."""

    @staticmethod
    @abstractmethod
    def dim() -> int: ...

    @staticmethod
    @abstractmethod
    def value_arrow_type() -> pa.DataType: ...

    @staticmethod
    def nullable() -> bool:
        return True

    @staticmethod
    def is_multi_vector() -> bool:
        return False


def Vector(
    dim: int, value_type: pa.DataType = _FLOAT32, nullable: bool = True
) -> type[FixedSizeListMixin]:
    """The type of a field of `dim` numbers, which is stored as a fixed-size list."""
    return _vector_type("FixedSizeList", dim, value_type, nullable, many=False)


def MultiVector(
    dim: int, value_type: pa.DataType = _FLOAT32, nullable: bool = True
) -> type[FixedSizeListMixin]:
    """The type of a field of any number of such vectors."""
    return _vector_type("MultiVectorList", dim, value_type, nullable, many=True)


def _vector_type(
    name: str, width: int, item: pa.DataType, may_be_null: bool, many: bool
) -> type[FixedSizeListMixin]:
    class Values(list[Any], FixedSizeListMixin):
        dim = staticmethod(lambda: width)
        value_arrow_type = staticmethod(lambda: item)
        nullable = staticmethod(lambda: may_be_null)
        is_multi_vector = staticmethod(lambda: many)

        def __repr__(self) -> str:
            return f"{name}(dim={width})"

        def __reduce__(self) -> tuple[Any, ...]:
            return list, (list(self),)  # The class has no name by which to find it again.

        @classmethod
        def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
            whole = pa.types.is_integer(item)
            number = core_schema.int_schema() if whole else core_schema.float_schema()
            one = core_schema.list_schema(number, min_length=width, max_length=width)
            given = core_schema.list_schema(one) if many else one
            return core_schema.no_info_after_validator_function(cls, given)

    Values.__name__ = Values.__qualname__ = name
    return Values


def pydantic_to_schema(model: type[pydantic.BaseModel]) -> pa.Schema:
    """A column for each field of `model`. A type that Arrow has no match for is a `TypeError`."""
    if not _is_a(model, pydantic.BaseModel):
        raise TypeError(f"expected a subclass of pydantic.BaseModel, not {model!r}")
    return pa.schema(_fields(model, ()))


def get_extras(field: FieldInfo, key: str) -> Any:
    """What a field's `json_schema_extra` has under `key`, or `None`."""
    extras = field.json_schema_extra
    return extras.get(key) if isinstance(extras, dict) else None


def is_nullable(field: FieldInfo) -> bool:
    """Whether a field is optional, or a nullable vector. A default does not make it so."""
    kind, optional = _bare(field.annotation)
    return optional or (_is_a(kind, FixedSizeListMixin) and kind.nullable())


def _is_a(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and not typing.get_origin(kind) and issubclass(kind, base)


def _bare(kind: Any) -> tuple[Any, bool]:
    """A type without `Annotated` and `None`, and whether it had the latter."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _bare(parts[0])
    if origin in (typing.Union, types.UnionType) and len(parts) == 2 and type(None) in parts:
        return _bare(parts[parts[0] is type(None)])[0], True
    return kind, False


def _fields(model: type[pydantic.BaseModel], within: tuple[type, ...]) -> list[pa.Field]:
    if model in within:
        raise TypeError(f"{model.__name__} contains itself, which no Arrow type can")
    fields = []
    for name, field in model.model_fields.items():
        try:
            kind = _arrow_type(field.annotation, get_extras(field, "tz"), (*within, model))
        except TypeError as error:
            raise TypeError(f"{model.__name__}.{name}: {error}") from None
        fields.append(pa.field(name, kind, is_nullable(field)))
    return fields


def _arrow_type(annotation: Any, zone: str | None, within: tuple[type, ...]) -> pa.DataType:
    kind, _ = _bare(annotation)
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return _type_of_values(kind, parts)
    if origin in (list, tuple, set, frozenset) and len(set(parts) - {...}) == 1:
        return pa.list_(_arrow_type(parts[0], zone, within))
    if origin is dict and parts:
        return pa.map_(*(_arrow_type(part, zone, within) for part in parts))
    if _is_a(kind, FixedSizeListMixin):
        vector = pa.list_(kind.value_arrow_type(), kind.dim())
        return pa.list_(vector) if kind.is_multi_vector() else vector
    if _is_a(kind, pydantic.BaseModel):
        return pa.struct(_fields(kind, within))
    if _is_a(kind, enum.Enum):
        values = _type_of_values(kind, [member.value for member in kind])
        return pa.dictionary(pa.int32(), values) if values == pa.string() else values
    if kind in (datetime, pydantic.NaiveDatetime, pydantic.AwareDatetime):
        return pa.timestamp("us", zone or ("UTC" if kind is pydantic.AwareDatetime else None))
    if kind not in _PLAIN:
        raise TypeError(f"unsupported type {kind}; give schema= to say how to store it")
    return _PLAIN[kind]


def _type_of_values(kind: Any, values: typing.Iterable[Any]) -> pa.DataType:
    found = {type(value) for value in values}
    if len(found) != 1 or not found <= _PLAIN.keys():
        raise TypeError(f"unsupported type {kind}: its values must be of one plain type")
    return _PLAIN[found.pop()]

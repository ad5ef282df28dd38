"""Pydantic models as rows. Pydantic is imported only once the caller has handed one over."""

import enum
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from pennon._arguments import Uri
from pennon._target import Target, new_table
from pennon._values import is_instance
from pennon.errors import SchemaMismatchError

_AS_THEY_ARE = frozenset({bool, bytes, float, int, str, type(None)})


def is_model(value: Any) -> bool:
    return is_instance(value, "pydantic.main", "BaseModel")


def as_rows(
    first: Any, others: Iterable[Any], target: Target
) -> tuple[Iterator[dict[str, Any]], Target]:
    """The models as dicts, and how to read those: by their class, unless the target differs."""
    models = _all_of(type(first), itertools.chain([first], others))
    schema = None if target.schema is not None else _own_schema(type(first), target.fields)
    if schema is None:
        return map(_row, models), target
    return (_row(_without_extras(model)) for model in models), Target(schema, new_table, False)


def _own_schema(model_class: Any, known: dict[str, pa.Field]) -> pa.Schema | None:
    from pennon.pydantic import pydantic_to_schema

    try:
        schema = pydantic_to_schema(model_class)
    except TypeError:
        if known:
            return None
        raise
    return schema if all(known.get(it.name, it).type == it.type for it in schema) else None


def _all_of(model_class: type, models: Iterable[Any]) -> Iterator[Any]:
    """A subclass may have fields that would be lost."""
    for at, model in enumerate(models):
        if type(model) is not model_class:
            raise TypeError(
                f"data[{at}] must be an instance of {model_class.__name__} exactly, not "
                f"{type(model).__name__}"
            )
        yield model


def _without_extras(model: Any) -> Any:
    if model.model_extra:
        raise SchemaMismatchError(
            f"a {type(model).__name__} has the extra fields {list(model.model_extra)[:10]}; "
            "declare them, or choose the columns with schema="
        )
    return model


def _row(model: Any) -> dict[str, Any]:
    row: dict[str, Any] = _plain(model.model_dump(by_alias=False, round_trip=True))
    return row


def _plain(value: Any) -> Any:
    """With the values of enums, and lists for sets."""
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, dict):
        return {_plain(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        is_plain = _AS_THEY_ARE.issuperset(map(type, value))
        return list(value if is_plain else map(_plain, value))
    return value


def from_pydantic_model(
    model_class: type,
    data: Iterable[Any],
    uri: Uri | None = None,
    mode: str = "create",
    **kwargs: Any,
) -> Any:
    """Writes instances of `model_class` with its schema, by default to its name in snake case."""
    from pennon._dataset import write_dataset

    if not hasattr(model_class, "model_fields") or not isinstance(model_class, type):
        raise TypeError(f"model_class must be a Pydantic BaseModel subclass, not {model_class!r}")
    models = _all_of(model_class, data)
    first = next(models, None)
    if first is None:
        raise ValueError("data must be a non-empty list of Pydantic model instances")
    if uri is None and kwargs.get("namespace_client") is None:
        uri = re.sub(r"(?<=.)(?=[A-Z])", "_", model_class.__name__).lower()
    return write_dataset(itertools.chain([first], models), uri, mode=mode, **kwargs)

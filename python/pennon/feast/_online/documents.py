"""Searching an online table by a vector, by text or by both."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from feast.feature_view import FeatureView
from feast.field import Field
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.types import String

from pennon.errors import InvalidInputError
from pennon.feast._online import kinds
from pennon.feast._online.rows import EVENT_TIME
from pennon.feast._online.table import Snapshot

Document = tuple[datetime | None, EntityKey | None, dict[str, Value] | None]

# Feast sorts a search's results by their keys, but not the values that it puts beside them. With
# the rank as their first key, they stay in order, and each keeps its own values.
RANK = "_rank"
_METRICS = {"l2": "l2", "euclidean": "l2", "cosine": "cosine"}
_METRICS |= dict.fromkeys(["dot", "ip", "inner_product"], "dot")
_COMPARISONS: dict[str, Callable[[Any, Any], pc.Expression]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "in": lambda column, values: column.isin(values),
    "nin": lambda column, values: column.is_valid() & ~column.isin(values),
}


def vector_field(view: FeatureView) -> Field | None:
    return next((field for field in view.features if field.vector_index), None)


def text_columns(view: FeatureView, schema: pa.Schema) -> list[str]:
    return [f.name for f in view.features if f.dtype == String and f.name in schema.names]


def metric(name: str | None) -> str:
    if (found := _METRICS.get((name or "l2").lower())) is None:
        raise InvalidInputError(f"there is no metric {name!r}: use L2, COSINE or IP")
    return found


def _condition(filter: Any, snapshot: Snapshot) -> pc.Expression:
    if filter.type in ("and", "or"):
        parts = [_condition(part, snapshot) for part in filter.filters]
        both = operator.and_ if filter.type == "and" else operator.or_
        return functools.reduce(both, parts) if parts else pc.scalar(True)
    if filter.key not in snapshot.kinds:
        raise InvalidInputError(f"there is no feature {filter.key!r} to filter by")
    kind, many = snapshot.schema.field(filter.key).type, filter.type in ("in", "nin")
    try:
        if many and isinstance(filter.value, str):
            raise TypeError("give a list")
        values = pa.array(filter.value if many else [filter.value])
        # A whole number can be compared with a fraction, though it cannot hold one.
        if many or not (pa.types.is_integer(kind) and pa.types.is_floating(values.type)):
            values = values.cast(kind)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        message = f"{filter.key!r} cannot be filtered by {filter.type} {filter.value!r}: {error}"
        raise InvalidInputError(message) from None
    return _COMPARISONS[filter.type](pc.field(filter.key), values if many else values[0])


def search(
    snapshot: Snapshot,
    view: FeatureView,
    features: Sequence[str],
    vector: Sequence[float] | None,
    text: str | None,
    top_k: int,
    metric_name: str | None,
    filter: Any,
) -> list[Document]:
    options: dict[str, Any] = {}
    if vector is not None:
        if (field := vector_field(view)) is None:
            raise InvalidInputError(f"the view {view.name!r} has no field with vector_index=True")
        options |= {"vector": vector, "vector_column": field.name}
        options["metric"] = metric(metric_name or field.vector_search_metric)
    if text:
        if not any(field.dtype == String for field in view.features):
            raise InvalidInputError(f"the view {view.name!r} has no String feature to search")
        if columns := text_columns(view, snapshot.schema):
            options |= {"text": text, "text_columns": columns}
    if options.get("vector_column") not in snapshot.kinds:  # None has been written yet.
        options = {name: options[name] for name in options if name.startswith("text")}
    if not options:
        return []
    names = snapshot.stored([*features, *snapshot.join_keys])
    condition = None if filter is None else _condition(filter, snapshot)
    found = snapshot.dataset.search(
        filter=condition, k=top_k, columns=[EVENT_TIME, *names], **options
    )
    distances, scores = (
        found[name].to_pylist() if name in found.schema.names else [None] * len(found)
        for name in ("_distance", "_score")
    )
    result: list[Document] = []
    for rank, row in enumerate(zip(*map(kinds.raw, found.columns), strict=True)):
        time, values = snapshot.decoded(row, names)
        keys = [Value(int64_val=rank + 1), *(values[name] for name in snapshot.join_keys)]
        if (distance := distances[rank]) is not None and options["metric"] == "l2":
            distance = math.sqrt(max(distance, 0))
        values |= {
            "distance": kinds.to_value(distance, "float_val"),
            "text_rank": kinds.to_value(scores[rank], "float_val"),
        }
        key = EntityKey(join_keys=[RANK, *snapshot.join_keys], entity_values=keys)
        result.append((time, key, values))
    return result

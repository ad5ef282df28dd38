"""The rows of an online table, made from Feast's messages or straight from Arrow.

A row has `_key`, the view's join keys and features, `_event_time` and `_created_time`. The key is
the join key's value as text. With several, it is `LENGTH:TEXT` of each, sorted by name.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from feast import utils
from feast.feature_view import DUMMY_ENTITY_ID, FeatureView
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value

from pennon.errors import InvalidInputError
from pennon.feast._columns import first_other_width, is_list, real_keys
from pennon.feast._online import kinds

KEY, EVENT_TIME, CREATED_TIME = "_key", "_event_time", "_created_time"
_JOIN_KEYS = b"pennon:feast:join_keys"
_TIME = pa.timestamp("us", "UTC")

Written = tuple[EntityKey, dict[str, Value], datetime, datetime | None]


def join_keys_of(schema: pa.Schema) -> list[str]:
    return list(json.loads(schema.metadata[_JOIN_KEYS]))


def is_online_table(schema: pa.Schema) -> bool:
    return _JOIN_KEYS in (schema.metadata or {})


def _text(value: Any) -> str:
    return value.hex() if type(value) is bytes else str(value)


def _joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else "".join(f"{len(part)}:{part}" for part in parts)


def _values_of(key: EntityKey, names: list[str]) -> Any:
    if key.join_keys == names:
        return key.entity_values
    if (given := real_keys(key.join_keys)) != names:
        raise InvalidInputError(f"the online table's join keys are {names}, not {given}")
    values = dict(zip(key.join_keys, key.entity_values, strict=True))
    return [values[name] for name in names]


def key_of(key: EntityKey, names: list[str]) -> str | None:
    return key_of_values(_values_of(key, names))


def key_of_values(values: Iterable[Value]) -> str | None:
    """`None` for a key with a null in it, which no row has."""
    parts = []
    for value in values:
        if (kind := value.WhichOneof("val")) is None:
            return None
        parts.append(_text(getattr(value, kind)))
    return _joined(parts)


def declared_kinds(view: FeatureView) -> dict[str, str]:
    fields = [*view.entity_columns, *view.features]
    return {field.name: kinds.kind_of(field.dtype.to_value_type()) for field in fields}


def from_messages(view: FeatureView, data: Sequence[Written]) -> Iterator[pa.Table]:
    """A table for each set of features that some of `data` has."""
    first, declared = data[0][1].keys(), declared_kinds(view)
    groups: dict[frozenset[str], Any] = {frozenset(first): data}
    if not all(row[1].keys() == first for row in data):
        groups = {}
        for row in data:
            groups.setdefault(frozenset(row[1]), []).append(row)
    join_keys = real_keys(data[0][0].join_keys)
    for group in groups.values():
        keys = [_values_of(row[0], join_keys) for row in group]
        values = {name: [key[n] for key in keys] for n, name in enumerate(join_keys)}
        values |= {
            name: [row[1][name] for row in group] for name in group[0][1] if name not in values
        }
        kind = {name: declared.get(name) or kinds.kind_in(values[name]) for name in values}
        columns = {name: kinds.from_values(name, values[name], kind[name]) for name in values}
        times = (pa.array([row[n] for row in group], _TIME, from_pandas=True) for n in (2, 3))
        yield _table(view, join_keys, columns, kind, *times)


def from_arrow(view: FeatureView, rows: pa.Table) -> pa.Table:
    utils._validate_vector_field_lengths(rows, view)
    join_keys = real_keys([column.name for column in view.entity_columns])
    kind, columns = declared_kinds(view), {}
    for field in [*view.entity_columns, *view.features]:
        if (name := field.name) == DUMMY_ENTITY_ID:
            continue
        columns[name] = kinds.from_arrow(rows[name], kind[name])
        if columns[name] is None:
            typed = [(name, field.dtype.to_value_type())]
            batches = rows.select([name]).to_batches()
            values = [v for b in batches for v in utils._columns_to_proto_values(b, typed)[name]]
            columns[name] = kinds.from_values(name, values, kind[name])
    source = view.batch_source
    assert source is not None
    event, created = (
        rows[name].cast(_TIME, safe=False) if name else pa.nulls(len(rows), _TIME)
        for name in (source.timestamp_field, source.created_timestamp_column)
    )
    return _table(view, join_keys, columns, kind, event, created)


def _table(
    view: FeatureView,
    join_keys: list[str],
    columns: dict[str, Any],
    kind: dict[str, str],
    event: Any,
    created: Any,
) -> pa.Table:
    if taken := sorted(columns.keys() & {KEY, EVENT_TIME, CREATED_TIME}):
        raise InvalidInputError(f"the online store needs the name {taken[0]!r}: rename that field")
    for name, column in [*((name, columns[name]) for name in join_keys), ("event time", event)]:
        if column.null_count:
            row = pc.index(pc.is_null(column), True)
            raise InvalidInputError(f"row {row} for the view {view.name!r} has no {name}")
    for name in join_keys:
        if is_list(columns[name].type) or kind[name] == kinds.MESSAGE:
            raise InvalidInputError(f"the join key {name!r} must hold single values")
    parts = [map(_text, kinds.raw(columns[name])) for name in join_keys]
    keys = list(map(_joined, zip(*parts, strict=True))) if parts else [""] * len(event)
    widths = {f.name: f.vector_length for f in view.features if f.vector_index}
    fields = [pa.field(KEY, pa.string(), nullable=False)]
    arrays = [pa.array(keys, pa.string())]
    for name, column in columns.items():
        width = widths.get(name)
        if name in widths and not width:
            if (first := first_other_width(column, None)) is None:
                # No width is known yet, so the table decides, if it has the column.
                fields.append(pa.field(name, pa.null()))
                arrays.append(pa.nulls(len(column)))
                continue
            width = first[1]
        fields.append(kinds.field_for(name, kind[name], width))
        arrays.append(kinds.fitted(column, fields[-1]))
    fields += [pa.field(EVENT_TIME, _TIME, nullable=False), pa.field(CREATED_TIME, _TIME)]
    schema = pa.schema(fields, {_JOIN_KEYS: json.dumps(join_keys)})
    return _latest(pa.table([*arrays, event, created], schema=schema))


def _latest(rows: pa.Table) -> pa.Table:
    """Of each key, the newest event, then the last created, then the last given."""
    if pc.count_distinct(rows[KEY]).as_py() == len(rows):
        return rows
    created = rows[CREATED_TIME].cast(pa.int64()).fill_null(-(2**63))
    times = pa.table({"event": rows[EVENT_TIME], "created": created})
    order = pc.sort_indices(times, [("event", "ascending"), ("created", "ascending")])
    ranked = pa.table({"key": rows[KEY].take(order), "row": order})
    last = ranked.group_by("key", use_threads=False).aggregate([("row", "last")])
    return rows.take(last["row_last"].sort())

"""Feast's response to a lookup, filled straight from the rows that were found.

Feast's general way, through a message for each key and value, takes longer than the lookup itself.
This gives the same response in the usual case, and leaves every other to Feast.
"""

from __future__ import annotations

import time
from typing import Any

from feast.feature_view import FeatureView
from feast.protos.feast.serving.ServingService_pb2 import FieldStatus

from pennon.feast._columns import real_keys
from pennon.feast._online import kinds, rows
from pennon.feast._online.table import Snapshot

_PRESENT, _NOT_FOUND = FieldStatus.PRESENT, FieldStatus.NOT_FOUND


def fill(
    response: Any,
    snapshot: Snapshot,
    view: FeatureView,
    features: list[str],
    key_columns: dict[str, Any],
    full_names: bool,
) -> bool:
    """False, with `response` as it was, if a key or feature is lacking or a row has expired."""
    if not snapshot.join_keys or real_keys(key_columns) != snapshot.join_keys:
        return False
    columns = [key_columns[name] for name in snapshot.join_keys]
    keys = [rows.key_of_values(values) for values in zip(*columns, strict=True)]
    names, by_key = snapshot.find(keys, features)
    if names != features:
        return False
    if view.ttl and by_key:
        oldest = min(row[0] for row in by_key.values()) // 1_000_000
        if time.time() - oldest > view.ttl.total_seconds() - 1:
            return False
    found = [by_key.get(key) for key in keys]
    common = response.FeatureVector(statuses=[_PRESENT if row else _NOT_FOUND for row in found])
    for row in found:
        seconds, micros = divmod(row[0] if row else 0, 1_000_000)
        common.event_timestamps.add(seconds=seconds, nanos=1000 * micros)
    prefix = f"{view.projection.name_to_use()}__" if full_names else ""
    response.metadata.feature_names.val.extend([prefix + name for name in names])
    for column, name in enumerate(names, 1):
        vector = response.results.add()
        vector.CopyFrom(common)
        kinds.append(vector.values, [row and row[column] for row in found], snapshot.kinds[name])
    return True

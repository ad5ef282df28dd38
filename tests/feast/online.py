"""Feature stores with an online store, and a view of every kind of value.

The fixture `feast-online` holds `events(range(1, 41), range(40))`, so never change what that gives.
"""

import json
import uuid
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
from feast import Entity, FeatureStore, FeatureView, Field, ValueType
from feast import types as t
from repository import START

from pennon.feast import LanceSource

PENNON = {"type": "pennon.feast.PennonOnlineStore", "path": "online"}
ITEM = Entity(name="item", join_keys=["id"], value_type=ValueType.INT64)
SHOP = Entity(name="shop", join_keys=["shop"], value_type=ValueType.STRING)
SHOPS = ["", "1", "1:1", "it's", "Zoë"]
TIME = pa.timestamp("us", "UTC")

# Each feature's type in Feast and in its source, and its value for a number.
FEATURES = {
    "count": (t.Int64, pa.int64(), lambda n: n * 1_000_003),
    "small": (t.Int32, pa.int32(), lambda n: -n),
    "price": (t.Float64, pa.float64(), lambda n: n / 7 if n % 5 else float("nan")),
    "score": (t.Float32, pa.float64(), lambda n: n / 3),
    "open": (t.Bool, pa.bool_(), lambda n: n % 2 == 0),
    "name": (t.String, pa.large_string(), lambda n: "é" * (n % 3)),
    "image": (t.Bytes, pa.binary(), lambda n: bytes([n % 256]) * (n % 4)),
    "seen": (t.UnixTimestamp, TIME, lambda n: START + timedelta(milliseconds=700 * n)),
    "vector": (t.Array(t.Float32), pa.list_(pa.float32(), 2), lambda n: [n / 3, 1]),
    "tags": (t.Array(t.String), pa.list_(pa.string()), lambda n: ["a", str(n)][: n % 3]),
    "sizes": (t.Set(t.Int64), pa.list_(pa.int64()), lambda n: [n]),
    "code": (t.Uuid, pa.string(), lambda n: str(uuid.UUID(int=n))),
    "cost": (t.Decimal, pa.decimal128(12, 2), lambda n: Decimal(n) / 4),
    "size": (
        t.Struct({"w": t.Int64}),
        pa.struct([("w", pa.int64())]),
        lambda n: {"w": n},
    ),
}


def feature_store(folder, online=PENNON, **more):
    folder.mkdir(exist_ok=True)
    settings = {
        "project": "test",
        "provider": "local",
        "registry": str(folder / "registry.db"),
        "online_store": online,
        "offline_store": {"type": "pennon.feast.PennonOfflineStore"},
        "entity_key_serialization_version": 3,
    }
    (folder / "feature_store.yaml").write_text(json.dumps(settings | more))
    return FeatureStore(str(folder))


def view_of(schema, name="items", entities=(ITEM,), uri="absent.lance", **source):
    """A view whose source need not exist."""
    columns = pa.schema({"id": pa.int64(), "shop": pa.string(), "at": TIME, "created": TIME})
    return FeatureView(
        name=name,
        entities=list(entities),
        schema=[f if isinstance(f, Field) else Field(name=f, dtype=schema[f]) for f in schema],
        source=LanceSource(name=name, uri=str(uri), schema=columns, timestamp_field="at", **source),
    )


def every_kind(uri="absent.lance"):
    return view_of({name: it[0] for name, it in FEATURES.items()}, entities=(ITEM, SHOP), uri=uri)


def events(numbers, ids):
    """An event at each of `numbers` seconds. About one value in seven is null."""
    columns = {
        "id": ids,
        "shop": [SHOPS[n % len(SHOPS)] for n in numbers],
        "at": pa.array([START + timedelta(seconds=n) for n in numbers], TIME),
    }
    for offset, (name, (_, kind, value)) in enumerate(FEATURES.items()):
        columns[name] = pa.array([value(n) if (n + offset) % 7 else None for n in numbers], kind)
    return pa.table(columns)


def frame(ids, second=0, **columns):
    at = pd.Timestamp(START) + pd.to_timedelta(np.asarray(second), "s")
    return pd.DataFrame({"id": ids, "at": at, **columns})


def served(store, feature, ids, view="items"):
    rows = {"id": [int(n) for n in ids]}
    return store.get_online_features([f"{view}:{feature}"], rows).to_dict()[feature]

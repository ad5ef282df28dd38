"""A feature repository in a folder, whose tables are addressed in one of three ways."""

import contextlib
import json
from datetime import datetime, timedelta, timezone

import lance.namespace
import pandas as pd
import pyarrow as pa
from feast import Entity, FeatureStore, FeatureView, Field, ValueType
from feast.types import Array, Float32, Float64
from servers import Proxy

from pennon.feast import LanceSource, SavedDatasetLanceStorage

START = datetime(2025, 1, 1, tzinfo=timezone.utc)
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "event_timestamp": pa.timestamp("us", "UTC"),
        "price": pa.float64(),
        "vector": pa.list_(pa.float32(), 3),
    }
)
ENTITY = Entity(name="item", join_keys=["id"], value_type=ValueType.INT64)


def frame(*ids, width=3, day=0):
    """Rows as pandas has them: nanosecond times, and lists of doubles."""
    return pd.DataFrame(
        {
            "id": ids,
            "event_timestamp": pd.Timestamp(START + timedelta(days=day)).as_unit("ns"),
            "price": [n + day / 10 for n in ids],
            "vector": [[n + 0.1] * width for n in ids],
        }
    )


def events(*ids, day=1):
    return pd.DataFrame({"id": ids, "event_timestamp": START + timedelta(days=day)})


class Repository:
    def __init__(self, path, offline_store, namespace=None, proxy=None):
        self.path, self.namespace, self.proxy = path, namespace, proxy
        settings = {
            "project": "test",
            "provider": "local",
            "registry": str(path / "registry.db"),
            "online_store": {"type": "sqlite", "path": str(path / "online.db")},
            "offline_store": {"type": offline_store},
            "entity_key_serialization_version": 3,
        }
        (path / "feature_store.yaml").write_text(json.dumps(settings))
        self.store = FeatureStore(str(path))

    def address(self, name):
        if self.namespace is None:
            return {"uri": f"tables/{name}.lance"}
        return self.namespace | {"table_id": ["features", name]}

    def _in_pylance(self, name):
        if self.namespace is None:
            return {"uri": str(self.path / f"tables/{name}.lance")}
        client = lance.namespace.DirectoryNamespace(root=str(self.path / "tables"))
        return {"namespace_client": client, "table_id": ["features", name]}

    def table(self, name="items"):
        """A table as pylance finds it."""
        return lance.dataset(**self._in_pylance(name))

    def write(self, data, name="items", mode="create"):
        return lance.write_dataset(data, mode=mode, **self._in_pylance(name))

    def files(self):
        """The files of all tables but the catalog, reservations included."""
        found = (self.path / "tables").rglob("*")
        return sorted(path for path in found if path.is_file() and "__manifest" not in path.parts)

    def storage(self, name="saved", **more):
        return SavedDatasetLanceStorage(**self.address(name), **more)

    def view(self, name="items", table=None, vector_length=3, price=Float64, ttl=None, **source):
        source = {"schema": SCHEMA, "timestamp_field": "event_timestamp"} | source
        view = FeatureView(
            name=name,
            entities=[ENTITY],
            ttl=ttl,
            schema=[
                Field(name="price", dtype=price),
                Field(name="vector", dtype=Array(Float32), vector_length=vector_length),
            ],
            source=LanceSource(name=f"{name}_source", **self.address(table or name), **source),
        )
        self.store.apply([ENTITY, view])
        return view

    def push(self, data, view="items"):
        self.store.write_to_offline_store(view, data)

    def retrieve(self, entities, view="items", features=("price", "vector"), **options):
        references = [f"{view}:{feature}" for feature in features]
        return self.store.get_historical_features(entities, references, **options)


@contextlib.contextmanager
def repository(path, offline_store, addressing):
    """`addressing` is "uri", "dir" or "rest"."""
    if addressing == "uri":
        yield Repository(path, offline_store)
        return
    root = {"root": str(path / "tables")}
    request = lance.namespace.CreateNamespaceRequest(id=["features"])
    lance.namespace.DirectoryNamespace(**root).create_namespace(request)
    if addressing == "dir":
        yield Repository(
            path, offline_store, {"namespace_impl": "dir", "namespace_properties": root}
        )
        return
    adapter = lance.namespace.RestAdapter("dir", root, host="127.0.0.1", port=0)
    with adapter, Proxy(adapter.port) as proxy:
        properties = {"uri": f"http://127.0.0.1:{proxy.port}"}
        yield Repository(
            path,
            offline_store,
            {"namespace_impl": "rest", "namespace_properties": properties},
            proxy,
        )

"""Retrievals without a frame of events, Feast's own Lance source, monitoring, and unusual types."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from feast import FeatureView, Field
from feast import types as t
from feast.monitoring.monitoring_service import MonitoringService
from online import ITEM, SHOP, TIME, feature_store, frame, view_of
from repository import START

import pennon
from pennon.errors import SchemaMismatchError
from pennon.feast import LanceSource

ROWS = 150_000


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A store, and its rows: a price each second, in a table that names its columns otherwise."""
    folder, random = tmp_path_factory.mktemp("history"), np.random.default_rng(3)
    ids = 2**60 + random.integers(0, 500, ROWS)
    rows = frame(
        ids, np.arange(ROWS), price=random.random(ROWS), size=random.choice(list("SML"), ROWS)
    )
    mapping = {"item": "id", "cost": "price"}
    stored = rows.rename(columns={own: name for name, own in mapping.items()})
    pennon.write_dataset(stored, folder / "prices.lance", max_rows_per_file=70_000)
    source = LanceSource(
        name='the "prices"', uri="prices.lance", timestamp_field="at", field_mapping=mapping
    )
    schema = [Field(name="price", dtype=t.Float64), Field(name="size", dtype=t.String)]
    store = feature_store(folder)
    store.apply([ITEM, FeatureView(name="items", entities=[ITEM], schema=schema, source=source)])
    return store, rows


def test_a_span_of_time_gives_each_row_in_it(history):
    store, rows = history
    span = {"start_date": rows["at"][60_000], "end_date": rows["at"][80_000]}
    found = store.get_historical_features(features=["items:price"], **span).to_arrow()
    found, expected = found.sort_by("event_timestamp"), rows[60_000:80_001]
    assert found["id"].to_pylist() == expected["id"].tolist()
    assert found["price"].to_pylist() == expected["price"].tolist()
    nothing = {"start_date": START - timedelta(days=2), "end_date": START - timedelta(days=1)}
    assert len(store.get_historical_features(features=["items:price"], **nothing).to_df()) == 0


def test_a_span_over_views_of_different_entities_keeps_their_keys_exact(tmp_path):
    store = feature_store(tmp_path)
    pennon.write_dataset(frame([2**60 + 1], 1, a=1), tmp_path / "a")
    pennon.write_dataset(frame([0], 2, shop="north", b=2), tmp_path / "b")
    views = view_of({"a": t.Int64}, "a", uri="a"), view_of({"b": t.Int64}, "b", [SHOP], "b")
    store.apply([ITEM, SHOP, *views])
    found = store.get_historical_features(features=["a:a", "b:b"], start_date=START).to_arrow()
    assert found.sort_by("event_timestamp").drop_columns("event_timestamp").to_pylist() == [
        {"id": 2**60 + 1, "shop": None, "a": 1, "b": None},
        {"id": None, "shop": "north", "a": None, "b": 2},
    ]


def test_events_can_be_a_query_of_the_sources(history):
    store, rows = history
    name = store.get_feature_view("items").batch_source.get_table_query_string()
    sql = f"""SELECT item AS id, "at" + INTERVAL 100 SECONDS AS event_timestamp
              FROM {name} WHERE cost < 0.01"""
    found = (
        store.get_historical_features(sql, ["items:price"]).to_arrow().sort_by("event_timestamp")
    )
    events = rows[rows["price"] < 0.01][["id", "at"]]
    expected = pd.merge_asof(
        events.assign(at=events["at"] + timedelta(seconds=100)), rows, on="at", by="id"
    )
    assert len(found) > 1_000 and found["price"].to_pylist() == expected["price"].tolist()


def test_metrics_are_those_of_the_rows_in_the_span(history):
    store, rows = history
    offline, source = (
        store._get_provider().offline_store,
        store.get_feature_view("items").batch_source,
    )
    columns, part = [("price", "numeric"), ("size", "categorical")], rows[1_000:100_001]
    span = part["at"].min(), part["at"].max()
    price, size = offline.compute_monitoring_metrics(store.config, source, columns, "at", *span)
    assert (price["row_count"], price["max_val"]) == (len(part), part["price"].max())
    assert price["mean"] == pytest.approx(part["price"].mean())
    counts = {entry["value"]: entry["count"] for entry in size["histogram"]["values"]}
    assert counts == part["size"].value_counts().to_dict()
    assert offline.get_monitoring_max_timestamp(store.config, source, "at") == rows["at"].max()
    assert MonitoringService(store).auto_compute()["computed_feature_views"] == 1


WITHOUT_PYLANCE = """
import sys
sys.modules["lance"] = sys.modules["lance_namespace"] = None
import pandas as pd
from feast import Entity, FeatureStore, FeatureView, ValueType
from feast.infra.data_sources.contrib.lance.lance_source import LanceSource
from feast.table_format import LanceFormat
store, item = FeatureStore("."), Entity(name="id", value_type=ValueType.INT64)
sources = {
    "latest": {"uri": "lake/items.lance"},
    "pinned": {"uri": "lake/items.lance", "table_format": LanceFormat(version=1)},
    "named": {"table": "items", "namespace_impl": "dir", "namespace_properties": {"root": "lake"}},
}
sources = {name: LanceSource(name=name, timestamp_field="at", **it) for name, it in sources.items()}
store.apply([item, *(FeatureView(name=n, entities=[item], source=s) for n, s in sources.items())])
now = pd.Timestamp("2025-02-01", tz="UTC")
store.write_to_offline_store("latest", pd.DataFrame({"id": [1], "at": now, "n": 2}))
events = pd.DataFrame({"id": [1], "event_timestamp": now})
jobs = [store.get_historical_features(events, [f"{name}:n"]) for name in sources]
print([job.to_arrow()["n"][0].as_py() for job in jobs])
store.materialize(now, now, ["named"])
print(store.get_online_features(["named:n"], [{"id": 1}]).to_dict()["n"])
"""


def test_feasts_own_lance_source_needs_no_pylance(tmp_path):
    feature_store(tmp_path)
    pennon.write_dataset(frame([1], n=1), tmp_path / "lake/items.lance")
    printed = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_PYLANCE], cwd=tmp_path, text=True
    )
    assert "[2, 1, 2]\n" in printed and printed.endswith("[2]\n")


SINGLE = pa.struct([("tag", pa.string()), ("score", pa.float32())])
ROUNDED = {"tag": "a", "score": float(np.float32(0.1))}


@pytest.mark.parametrize(
    ("kind", "dtype", "pushed", "expected"),
    [
        (pa.float16(), t.Float32, [0.5, None], None),
        (pa.list_(pa.float16(), 2), t.Array(t.Float32), [[1.0, 0.25], None], None),
        (pa.struct([("w", pa.float16())]), t.Map, [{"w": 0.5}, None], None),
        (SINGLE, t.Map, [{"score": 0.1, "tag": "a"}, None], [ROUNDED, None]),
        (
            pa.list_(SINGLE),
            t.Array(t.Struct({"tag": t.String, "score": t.Float32})),
            [None, [{"score": 0.1, "tag": "a"}]],
            [None, [ROUNDED]],
        ),
        (
            pa.map_(pa.string(), pa.float32()),
            t.Map,
            [{"b": 2.0}, None, {}, {"a": 0.1, "b": 1}],
            [[("b", 2.0)], None, [], [("a", ROUNDED["score"]), ("b", 1.0)]],
        ),
        (pa.map_(pa.string(), pa.int64()), t.Map, [{}], [[]]),
    ],
    ids=str,
)
def test_values_are_pushed_from_pandas_and_retrieved(tmp_path, kind, dtype, pushed, expected):
    store, schema = feature_store(tmp_path), pa.schema({"id": pa.int64(), "at": TIME, "x": kind})
    pennon.write_dataset(schema.empty_table(), tmp_path / "items")
    store.apply([ITEM, view_of({"x": dtype}, uri="items")])
    rows = frame(range(len(pushed)), x=pushed)
    store.write_to_offline_store("items", rows)
    events = rows[["id"]].assign(event_timestamp=START)
    found = (
        store.get_historical_features(events, ["items:x"]).to_arrow().sort_by("id")["x"].to_pylist()
    )
    if pa.types.is_map(kind):
        found = [pairs and sorted(pairs) for pairs in found]
    assert found == (expected or pushed)
    store.materialize(START, START + timedelta(days=1))
    online = store.get_online_features(["items:x"], {"id": list(range(len(pushed)))}).to_dict()["x"]
    assert online == (
        [p if p is None else dict(p) for p in found] if pa.types.is_map(kind) else found
    )


def test_a_fraction_does_not_become_a_whole_number_inside_a_struct(tmp_path):
    store, kind = feature_store(tmp_path), pa.struct([("n", pa.int32())])
    ds = pennon.write_dataset(
        pa.schema({"id": pa.int64(), "at": TIME, "x": kind}).empty_table(), tmp_path / "items"
    )
    store.apply([ITEM, view_of({"x": t.Map}, uri="items")])
    with pytest.raises(SchemaMismatchError, match="'x'"):
        store.write_to_offline_store("items", frame([1], x=[{"n": 1.5}]))
    assert ds.latest_version == 1

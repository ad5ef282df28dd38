"""Feast's retrievals and pushes on Pennon, beside its DuckDB store on Parquet and on pylance.

    python benchmarks/feast_store.py [--rows 5000000] [--rounds 3] [--pushes 100]

The feature table holds 100 days of rows for 100,000 entities, in order of time, with a 16-wide
embedding. A retrieval joins 20,000 events, to a view with a `ttl` of seven days. Pushes of 100 rows
go to a table of 10,000, without the embedding, which Feast's Lance source cannot take from pandas.
Cells are seconds: medians for retrievals, in which the stores take turns, and totals for pushes.
"""

import argparse
import json
import statistics
import tempfile
import time
import warnings
from datetime import timedelta
from pathlib import Path

import lance
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.data_format import ParquetFormat
from feast.data_source import DataSource
from feast.infra.data_sources.contrib.lance.lance_source import LanceSource as FeastLanceSource
from feast.types import Array, Float32, Float64, Int64

import pennon
from pennon.feast import LanceSource

STORES = {"Parquet": "duckdb", "pylance": "duckdb", "Pennon": "pennon.feast.PennonOfflineStore"}
ENTITIES, DAYS, START = 100_000, 100, np.datetime64("2025-01-01", "us")
DAY = 86_400_000_000
SCALARS = [Field(name="price", dtype=Float64), Field(name="count", dtype=Int64)]
EMBEDDING = Field(name="embedding", dtype=Array(Float32), vector_length=16)


def features(rows: int) -> pa.Table:
    random = np.random.default_rng(0)
    times = START + np.arange(rows) * (DAYS * DAY // rows)
    return pa.table(
        {
            "id": random.integers(0, ENTITIES, rows),
            "event_timestamp": pa.array(times, pa.timestamp("us", "UTC")),
            "price": random.random(rows),
            "count": random.integers(0, 1000, rows),
            "embedding": pa.FixedSizeListArray.from_arrays(
                random.random(rows * 16, np.float32), 16
            ),
        }
    )


def events(first_day: int) -> pd.DataFrame:
    random = np.random.default_rng(1)
    times = pd.to_datetime(START + random.integers(first_day * DAY, DAYS * DAY, 20_000), utc=True)
    return pd.DataFrame({"id": random.integers(0, ENTITIES, len(times)), "event_timestamp": times})


def source(kind: str, path: Path, data: pa.Table) -> DataSource:
    """Writes `data` as this kind of store would, with default settings."""
    common = {"name": path.name, "timestamp_field": "event_timestamp"}
    if kind == "Parquet":
        pq.write_table(data, f"{path}.parquet")
        return FileSource(path=f"{path}.parquet", file_format=ParquetFormat(), **common)
    (lance if kind == "pylance" else pennon).write_dataset(data, str(path))
    return (FeastLanceSource if kind == "pylance" else LanceSource)(uri=str(path), **common)


def feature_store(kind: str, folder: Path, data: pa.Table) -> FeatureStore:
    folder.mkdir()
    settings = {
        "project": "benchmark",
        "provider": "local",
        "registry": str(folder / "registry.db"),
        "online_store": {"type": "sqlite", "path": str(folder / "online.db")},
        "offline_store": {"type": STORES[kind]},
        "entity_key_serialization_version": 3,
    }
    (folder / "feature_store.yaml").write_text(json.dumps(settings))
    entity = Entity(name="item", join_keys=["id"], value_type=ValueType.INT64)
    store = FeatureStore(str(folder))
    small = data.slice(0, 10_000).drop_columns("embedding")
    views = [
        FeatureView(
            name=name,
            entities=[entity],
            ttl=timedelta(days=7),
            schema=schema,
            source=source(kind, folder / name, rows),
        )
        for name, schema, rows in [
            ("large", [*SCALARS, EMBEDDING], data),
            ("small", SCALARS, small),
        ]
    ]
    store.apply([entity, *views])
    return store


def retrieve(
    stores: list[FeatureStore], entities: pd.DataFrame, names: list[str], rounds: int
) -> list[float]:
    times: list[list[float]] = [[] for _ in stores]
    for _ in range(rounds):
        results = []
        for store, samples in zip(stores, times, strict=True):
            start = time.perf_counter()
            found = store.get_historical_features(
                entities, [f"large:{n}" for n in names]
            ).to_arrow()
            samples.append(time.perf_counter() - start)
            results.append(found.sort_by("event_timestamp").select(names))
        assert all(result.to_pydict() == results[0].to_pydict() for result in results)
    return [statistics.median(samples) for samples in times]


def push(store: FeatureStore, data: pa.Table, pushes: int) -> float:
    scalars = data.drop_columns("embedding")
    frames = [scalars.slice(10_000 + 100 * n, 100).to_pandas() for n in range(pushes)]
    start = time.perf_counter()
    for frame in frames:
        store.write_to_offline_store("small", frame)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pushes", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    data = features(arguments.rows)

    def show(name: str, seconds: list[float]) -> None:
        print(f"{name:44}" + "".join(f"{cell:10.2f}" for cell in seconds), flush=True)

    with tempfile.TemporaryDirectory() as folder:
        stores = [feature_store(kind, Path(folder) / kind, data) for kind in STORES]
        print(" " * 44 + "".join(f"{kind:>10}" for kind in STORES))
        for span, first_day in ("all 100 days", 0), ("the last week", DAYS - 7):
            for what, names in ("scalars", ["price", "count"]), ("embeddings", ["embedding"]):
                seconds = retrieve(stores, events(first_day), names, arguments.rounds)
                show(f"retrieve {what}, events of {span}", seconds)
        show(
            f"{arguments.pushes} pushes", [push(store, data, arguments.pushes) for store in stores]
        )


if __name__ == "__main__":
    main()

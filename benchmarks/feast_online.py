"""Pennon's online store beside Feast's SQLite store.

    python benchmarks/feast_online.py [--rows 1000000] [--pushes 1000]

Each entity has one row of five features: two numbers, a count, a name and a 16-wide embedding. All
stores materialize from the same Lance table, once. Lookups are medians of `get_online_features` for
all five features of random keys, in which the stores take turns. They are measured again after
pushes of 10 rows each, whose mean time includes the store's upkeep.
"""

import argparse
import contextlib
import gc
import io
import json
import statistics
import tempfile
import time
import warnings
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
from feast import Entity, FeatureStore, FeatureView, Field, ValueType
from feast.types import Array, Float32, Float64, Int64, String

import pennon
from pennon.feast import LanceSource

ONLINE = {"online_store": {"type": "pennon.feast.PennonOnlineStore"}}
STORES = {
    "SQLite": {"online_store": {"type": "sqlite", "path": "online.db"}},
    "Pennon": ONLINE,
    "with engine": ONLINE | {"batch_engine": {"type": "pennon.feast.PennonComputeEngine"}},
}
TYPES = {
    "price": Float64,
    "rating": Float32,
    "count": Int64,
    "name": String,
    "embedding": Array(Float32),
}
START = datetime(2025, 1, 1, tzinfo=timezone.utc)


def features(ids: np.ndarray, second: int) -> pa.Table:
    random, rows = np.random.default_rng(second), len(ids)
    return pa.table(
        {
            "id": ids,
            "at": pa.repeat(pa.scalar(START + timedelta(seconds=second)), rows),
            "price": random.random(rows),
            "rating": random.random(rows, np.float32),
            "count": random.integers(0, 1000, rows),
            "name": [f"item {n}" for n in random.integers(0, 10**6, rows)],
            "embedding": pa.FixedSizeListArray.from_arrays(
                random.random(rows * 16, np.float32), 16
            ),
        }
    )


def feature_store(folder: Path, settings: dict[str, dict[str, str]], uri: Path) -> FeatureStore:
    folder.mkdir()
    common = {
        "project": "benchmark",
        "provider": "local",
        "registry": str(folder / "registry.db"),
        "offline_store": {"type": "pennon.feast.PennonOfflineStore"},
        "entity_key_serialization_version": 3,
    }
    (folder / "feature_store.yaml").write_text(json.dumps(common | settings))
    store, item = FeatureStore(str(folder)), Entity(name="id", value_type=ValueType.INT64)
    schema = [Field(name=name, dtype=dtype) for name, dtype in TYPES.items()]
    source = LanceSource(uri=uri, timestamp_field="at")
    store.apply([item, FeatureView(name="items", entities=[item], schema=schema, source=source)])
    return store


def materialize(store: FeatureStore) -> float:
    gc.collect()
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        store.materialize(START, START + timedelta(days=1))
    return time.perf_counter() - start


def look_up(stores: list[FeatureStore], rows: int, keys: int, rounds: int) -> list[float]:
    random, references = np.random.default_rng(keys), [f"items:{name}" for name in TYPES]
    times: list[list[float]] = [[] for _ in stores]
    # A turn is many lookups, since Feast forgets what it has planned whenever the store changes.
    for turn in range(10):
        requests = [{"id": random.integers(0, rows, keys).tolist()} for _ in range(rounds // 10)]
        answers = []
        for n in np.roll(range(len(stores)), turn):
            responses = []
            for ids in requests:
                start = time.perf_counter()
                responses.append(stores[n].get_online_features(references, ids))
                times[n].append(time.perf_counter() - start)
            answers.append([response.to_dict() for response in responses])
        assert None not in answers[0][0]["price"] and all(it == answers[0] for it in answers)
    return [1000 * statistics.median(samples) for samples in times]


def push(store: FeatureStore, rows: int, pushes: int) -> float:
    random = np.random.default_rng(0)
    frames = [features(random.choice(rows, 10, False), n + 1).to_pandas() for n in range(pushes)]
    start = time.perf_counter()
    for frame in frames:
        store.write_to_online_store("items", frame)
    return 1000 * (time.perf_counter() - start) / pushes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--pushes", type=int, default=1000)
    arguments = parser.parse_args()
    rows, pushes = arguments.rows, arguments.pushes
    warnings.simplefilter("ignore")

    def show(name: str, cells: list[float]) -> None:
        print(f"{name:36}" + "".join(f"{cell:13.3f}" for cell in cells), flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pennon.write_dataset(
            features(np.random.default_rng(0).permutation(rows), 0), folder / "source"
        )
        stores = [feature_store(folder / k, it, folder / "source") for k, it in STORES.items()]
        print(" " * 36 + "".join(f"{kind:>13}" for kind in STORES))
        show(f"materialize {rows:,} rows, s", [materialize(store) for store in stores])
        for when in "", ", after the pushes":
            if when:
                show(f"each of {pushes:,} pushes, ms", [push(it, rows, pushes) for it in stores])
            show(f"1 key{when}, ms", look_up(stores, rows, 1, 3000))
            show(f"100 keys{when}, ms", look_up(stores, rows, 100, 300))


if __name__ == "__main__":
    main()

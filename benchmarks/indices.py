"""Scalar indices beside pylance: `python benchmarks/indices.py [--rows N] [--large N]`.

Each engine indexes a table that it wrote. `on pylance's` is Pennon searching pylance's indices.
Each runs the same different queries, whose rows are counted, and figures are medians in
milliseconds. No index is warmed first. Last comes the peak memory of one large build, on Linux.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import pennon

INDICES = {
    "key": "BTREE",
    "amount": "BTREE",
    "category": "BITMAP",
    "labels": "LABEL_LIST",
    "note": "NGRAM",
    "serial": "BLOOMFILTER",
}
NAMES = pa.array([f"name{number}" for number in range(1000)])


def keys(rng: np.random.Generator, rows: int) -> pa.Array:
    """Random, of 32 hexadecimal digits."""
    offsets = pa.py_buffer(np.arange(0, 32 * rows + 1, 32, np.int32))
    digits = pa.py_buffer(rng.bytes(16 * rows).hex().encode())
    return pa.Array.from_buffers(pa.string(), rows, [None, offsets, digits])


def table(rng: np.random.Generator, rows: int) -> pa.Table:
    offsets = np.r_[0, np.cumsum(rng.integers(0, 5, rows))].astype(np.int32)
    labels = NAMES.take(rng.integers(0, 1000, offsets[-1]))
    return pa.table(
        {
            "key": keys(rng, rows),
            "amount": rng.integers(0, 10**9, rows),
            "category": NAMES.take(rng.integers(0, 1000, rows)),
            "labels": pa.ListArray.from_arrays(offsets, labels),
            "note": pc.utf8_slice_codeunits(keys(rng, rows), 0, 16),
            "serial": rng.integers(0, 2**62, rows),
        }
    )


def conditions(rng: np.random.Generator, data: pa.Table) -> dict[str, list[str]]:
    def some(column: str, count: int) -> list[Any]:
        return list(data[column].take(rng.choice(len(data), count, replace=False)).to_pylist())

    both = "category = 'name{}' AND array_has_any(labels, ['name7'])"
    return {
        "one key": [f"key = '{key}'" for key in some("key", 200)],
        "1,000 keys": [f"key IN {tuple(some('key', 1000))}" for _ in range(15)],
        "range of 90 rows": [f"amount BETWEEN {n} AND {n + 30_000}" for n in some("amount", 50)],
        "category and label": [both.format(number) for number in range(50)],
        "substring": [f"contains(note, '{note[4:11]}')" for note in some("note", 50)],
        "one value by Bloom filter": [f"serial = {serial}" for serial in some("serial", 50)],
    }


def compare(label: str, engines: Iterable[Callable[[Any], object]], inputs: list[Any]) -> None:
    """The first of `engines` is pylance."""
    times, results = [], []
    for engine in engines:
        taken, found = [], []
        for given in inputs:
            began = time.perf_counter()
            found.append(engine(given))
            taken.append((time.perf_counter() - began) * 1e3)
        times.append(statistics.median(taken))
        results.append(found)
    if any(found != results[0] for found in results):
        raise SystemExit(f"the engines disagree on {label}")
    theirs, *ours = times
    cells = "".join(f"{own:12.3f}{theirs / own:6.1f}x" for own in ours)
    print(f"{label:28}{theirs:10.3f}{cells}", flush=True)


def build(ds: Any, column: str) -> None:
    ds.create_scalar_index(column, INDICES[column])


def find(opened: Callable[[], Any], condition: str) -> int:
    return len(opened().to_table(filter=condition))


def upsert(ds: Any, rows: pa.Table) -> object:
    merge = ds.merge_insert("key").when_matched_update_all().when_not_matched_insert_all()
    return merge.execute(rows)


def speeds(folder: Path, rows: int) -> None:
    import lance

    rng = np.random.default_rng(0)
    data, theirs, ours = table(rng, rows), folder / "theirs", folder / "ours"
    written = [lance.write_dataset(data, theirs), pennon.write_dataset(data, ours)]
    print(f"{rows:,} rows\n{'':28}{'pylance':>10}{'Pennon':>19}       on pylance's")
    for column, kind in INDICES.items():
        compare(f"build {kind} {column}", [partial(build, ds) for ds in written], [column] * 3)
    places = [(lance.dataset, theirs), (pennon.dataset, ours), (pennon.dataset, theirs)]
    openers = [partial(opener, path) for opener, path in places]
    for label, asked in conditions(rng, data).items():
        compare(label, [partial(find, cache(opener)) for opener in openers], asked)
        if label == "one key":
            compare("open + one key", [partial(find, opener) for opener in openers], asked[:30])
    changes = [data.take(rng.choice(rows, 100, replace=False)) for _ in range(7)]
    compare("upsert of 100", [partial(upsert, ds) for ds in written], changes)


def large_build(path: Path) -> str:
    began = time.perf_counter()
    build(pennon.dataset(path), "key")
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return f"{time.perf_counter() - began:.1f} s, and at most {peak * 1024 / 1e6:.0f} MB"


def memory(folder: Path, rows: int) -> None:
    rng, step = np.random.default_rng(1), 500_000
    parts = (keys(rng, min(step, rows - done)) for done in range(0, rows, step))
    ds = pennon.write_dataset((pa.record_batch({"key": part}) for part in parts), folder / "large")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        print(f"BTREE of {rows:,} keys: {process.submit(large_build, Path(ds.uri)).result()}")
    wanted = pc.field("key").isin(ds.take(rng.choice(rows, 1000, replace=False))["key"])
    if pennon.dataset(ds.uri).count_rows(wanted) != 1000:
        raise SystemExit("the large index has lost keys")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--large", type=int, default=30_000_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        speeds(Path(folder), args.rows)
        memory(Path(folder), args.large)


if __name__ == "__main__":
    main()

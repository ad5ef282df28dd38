"""Times changes to a table beside pylance: `python benchmarks/changes.py [ROWS] [RUNS]`.

Each engine changes a fresh copy of a table that it wrote itself. Figures are medians.
"""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa

import pennon


def table(ids: Any, seed: int) -> pa.Table:
    random, rows = np.random.default_rng(seed), len(ids)
    vectors = pa.array(random.random(rows * 16, "f4"))
    return pa.table(
        {
            "id": ids,
            "count": random.integers(1000, size=rows),
            "score": random.random(rows),
            "name": pa.array(random.integers(10**12, size=rows)).cast(pa.string()),
            "vector": pa.FixedSizeListArray.from_arrays(vectors, 16),
        }
    )


def changes(rows: int) -> dict[str, Callable[[Any], object]]:
    keys = np.random.default_rng(1).choice(rows * 11 // 10, rows // 100, replace=False)
    source = table(keys, 2)

    def upsert(data: pa.Table) -> Callable[[Any], object]:
        def run(ds: Any) -> object:
            merge = ds.merge_insert("id").when_matched_update_all()
            return merge.when_not_matched_insert_all().execute(data)

        return run

    return {
        "delete 1%": lambda ds: ds.delete("count < 10"),
        "update 1%": lambda ds: ds.update({"score": "score + 1"}, "count < 10"),
        "update a column": lambda ds: ds.update({"score": "score + 1"}),
        "upsert 1%": upsert(source),
        "upsert 1%, two columns": upsert(source.select(["id", "score"])),
        "upsert 10 rows": upsert(source.slice(0, 10)),
        "add a column": lambda ds: ds.add_columns({"double": "count * 2"}),
        "retype a column": lambda ds: ds.alter_columns({"path": "count", "data_type": pa.int32()}),
        "compact": lambda ds: ds.optimize.compact_files(),
    }


def seconds(engine: Any, original: Path, change: Callable[[Any], object]) -> float:
    """Links stand in for copies: no change touches a file that exists."""
    copy = original.with_suffix(".copy")
    shutil.copytree(original, copy, copy_function=lambda old, new: Path(new).hardlink_to(old))
    ds = engine.dataset(copy)
    began = time.perf_counter()
    change(ds)
    taken = time.perf_counter() - began
    shutil.rmtree(copy)
    return taken


def main(rows: int = 2_000_000, runs: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder:
        engines: dict[Any, Path] = {lance: Path(folder, "theirs"), pennon: Path(folder, "ours")}
        data = table(np.arange(rows), 0)
        for engine, path in engines.items():
            engine.write_dataset(data, path, max_rows_per_file=rows // 20)
        print(
            f"{rows:,} rows in 20 fragments\n{'':24}{'pylance ms':>12}{'Pennon ms':>12}{'ratio':>8}"
        )
        for name, change in changes(rows).items():
            theirs, ours = (
                statistics.median(seconds(engine, path, change) for _ in range(runs))
                for engine, path in engines.items()
            )
            print(f"{name:24}{theirs * 1e3:12.1f}{ours * 1e3:12.1f}{theirs / ours:8.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

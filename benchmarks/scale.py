"""Pennon beside pylance where a job is large in one direction.

    python benchmarks/scale.py [--scale 1] [--engines pennon,lance]
        [--cases cold,epoch,wide,fragments,versions,appends,tall,changes,skew,memory,merges]

Each engine reads a table that it wrote, with default settings, except in `versions`, where both
read one history. Times are medians of three runs in milliseconds, and results are checked. Pennon
syncs what it writes and pylance does not, so writes are timed up to a sync of every new file,
but for the commit in `versions`, where pylance is spared it.
`cold` drops the table's pages from the page cache first, and needs Linux. `merges` runs once,
as do the changes of `appends` and `tall`. `appends` needs 6 GB of disk, and pylance syncs nothing.
"""

import argparse
import importlib
import multiprocessing
import os
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Figures = Iterator[tuple[str, float]]
EPOCH_BATCH = 256


def samples(rows: int, first: int = 0) -> pa.Table:
    """Training samples of about 600 bytes: a key, a label, a score, a caption and a vector."""
    rng = np.random.default_rng(first)
    words = pa.array([f"word{n * 7919 % 10007}" for n in range(5000)])
    caption = [words.take(rng.integers(0, len(words), rows)) for _ in range(6)]
    return pa.table(
        {
            "id": np.arange(first, first + rows),
            "label": rng.integers(0, 1000, rows, np.int32),
            "score": rng.random(rows),
            "caption": pc.binary_join_element_wise(*caption, " "),
            "vector": pa.FixedSizeListArray.from_arrays(rng.random(rows * 128, np.float32), 128),
        }
    )


def timed(
    call: Callable[[], Any], expected: object = None, before: Callable[[], object] = tuple
) -> float:
    times = []
    for _ in range(3):
        before()
        start = time.perf_counter()
        result = call()
        times.append((time.perf_counter() - start) * 1e3)
        if expected is not None and result != expected:
            raise SystemExit("a result is wrong")
    return statistics.median(times)


def once(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def each_file(table: Path, act: Callable[[int], object]) -> None:
    for path in table.rglob("*"):
        if path.is_file():
            descriptor = os.open(path, os.O_RDONLY)
            act(descriptor)
            os.close(descriptor)


def write(engine: Any, data: Any, table: Path, **options: Any) -> None:
    engine.write_dataset(data, table, **options)
    each_file(table, os.fsync)


def timed_write(engine: Any, data: pa.Table, table: Path, **options: Any) -> float:
    remove = partial(shutil.rmtree, table, ignore_errors=True)
    return timed(lambda: write(engine, data, table, **options), before=remove)


def cold(engine: Any, table: Path, scale: float) -> Figures:
    data = samples(int(500_000 * scale))
    write(engine, data, table)
    rows = np.random.default_rng(1).integers(0, len(data), 1000)

    def drop() -> None:
        each_file(table, lambda file: os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED))

    yield "open + take 1000", timed(lambda: engine.dataset(table).take(rows), data.take(rows), drop)
    yield "open + scan", timed(lambda: engine.dataset(table).to_table(), data, drop)


def read_batches(dataset: Any, order: Any) -> int:
    batches = (order[at : at + EPOCH_BATCH] for at in range(0, len(order), EPOCH_BATCH))
    return sum(int(pc.sum(dataset.take(pa.array(rows))["id"]).as_py()) for rows in batches)


def read_in_worker(engine: str, table: Path, order: Any) -> int:
    return read_batches(importlib.import_module(engine).dataset(table), order)


def epoch(engine: Any, table: Path, scale: float) -> Figures:
    rows = int(100_000 * scale)
    # Written elsewhere, and forked before the engine has threads, which pylance requires.
    apart(write_samples, engine.__name__, table, rows)
    order, total = np.random.default_rng(2).permutation(rows), rows * (rows - 1) // 2
    halves = np.array_split(order, 2)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as workers:
        work = partial(read_in_worker, engine.__name__, table)
        yield "two forked workers", timed(lambda: sum(workers.map(work, halves)), total)
    read = partial(read_batches, engine.dataset(table))
    yield "one thread", timed(lambda: read(order), total)
    with ThreadPoolExecutor(2) as threads:
        yield "two threads", timed(lambda: sum(threads.map(read, halves)), total)


def write_samples(engine: str, table: Path, rows: int) -> None:
    write(importlib.import_module(engine), samples(rows), table)


def reads(engine: Any, table: Path, data: pa.Table, columns: list[str] | None = None) -> Figures:
    data = data.select(columns or data.column_names)
    rows = np.random.default_rng(3).integers(0, len(data), 1000)
    opened = partial(engine.dataset, table)
    yield "open", timed(lambda: opened().count_rows(), len(data))
    yield "open + scan", timed(lambda: opened().to_table(columns), data)
    yield "open + take 1", timed(lambda: opened().take(rows[:1], columns), data.take(rows[:1]))
    dataset = opened()
    yield "take 1000", timed(lambda: dataset.take(rows, columns), data.take(rows))


def wide(engine: Any, table: Path, scale: float) -> Figures:
    rng, rows = np.random.default_rng(4), int(10_000 * scale)
    data = pa.table({f"c{n}": rng.random(rows, np.float32) for n in range(2000)})
    yield "write", timed_write(engine, data, table)
    yield from reads(engine, table, data, ["c3", "c1000", "c1999"])


def fragments(engine: Any, table: Path, scale: float) -> Figures:
    data = samples(int(2000 * scale) * 50)
    yield "write", timed_write(engine, data, table, max_rows_per_file=50)
    yield from reads(engine, table, data)
    kept = data.filter(pc.field("label") < 10)
    yield "open + filter", timed(lambda: engine.dataset(table).to_table(filter="label < 10"), kept)


def versions(engine: Any, table: Path, scale: float) -> Figures:
    count, data, history = int(10_000 * scale), samples(10), table.with_name("history")
    if not history.exists():
        for _ in range(count):
            importlib.import_module("pennon").write_dataset(data, history, mode="overwrite")
    yield "open", timed(lambda: engine.dataset(history).to_table(), data)
    yield "open an old one", timed(lambda: engine.dataset(history, version=7).version, 7)
    yield "list", timed(lambda: len(engine.dataset(history).versions()) >= count, True)
    yield "commit", timed(lambda: engine.write_dataset(data, history, mode="overwrite"))


def appends(engine: Any, table: Path, scale: float) -> Figures:
    """A table that is never compacted. Every manifest lists all its fragments so far."""
    count, times = int(10_000 * scale), []
    data = samples(10 * count)
    dataset = engine.write_dataset(data[:10], table)
    for first in range(10, len(data), 10):
        start = time.perf_counter()
        dataset.insert(data[first : first + 10])
        times.append((time.perf_counter() - start) * 1e3)
    yield "each of the first hundredth", statistics.median(times[: count // 100])
    yield "each of the last hundredth", statistics.median(times[-count // 100 :])
    yield from reads(engine, table, data)
    yield "list versions", timed(lambda: len(engine.dataset(table).versions()), count)
    yield "open + one key", timed(lambda: engine.dataset(table).count_rows("id = 77"), 1)
    yield "delete of 1%", once(lambda: dataset.delete("id % 100 = 0"))
    yield "compaction", once(lambda: engine.dataset(table).optimize.compact_files())
    yield "cleanup", once(lambda: engine.dataset(table).cleanup_old_versions(timedelta(0)))
    if engine.dataset(table).to_table() != data.filter(np.arange(len(data)) % 100 > 0):
        raise SystemExit("a result is wrong")


def numbered(ids: Any) -> pa.RecordBatch:
    """Narrow rows whose values follow from their ids. The keys are distinct, and in no order."""
    labels = pa.array([f"label {n}" for n in range(1000)])
    key = ids * 2_654_435_761 % 2**32
    return pa.record_batch({"id": ids, "key": key, "label": labels.take(key % 1000)})


def tall(engine: Any, table: Path, scale: float) -> Figures:
    rows, step = int(1000 * scale) * 100_000, 100_000
    stream = (numbered(np.arange(first, first + step)) for first in range(0, rows, step))
    reader = pa.RecordBatchReader.from_batches(numbered(np.arange(1)).schema, stream)
    yield "write, and making the rows", once(lambda: write(engine, reader, table))
    opened, picks = (
        partial(engine.dataset, table),
        np.random.default_rng(8).choice(rows, 1000, False),
    )
    dataset, picked = opened(), pa.table(numbered(picks))
    yield "open + take 1", timed(lambda: opened().take(picks[:1]), picked[:1])
    yield "take 1000", timed(lambda: dataset.take(picks), picked)
    yield "to_batches", timed(lambda: sum(map(len, dataset.to_batches())), rows)
    one = f"key = {picked['key'][0]}"
    yield "one key", timed(lambda: dataset.to_table(filter=one), picked[:1])
    yield "build a B-tree", once(lambda: dataset.create_scalar_index("key", "BTREE"))
    yield "open + one key, indexed", timed(lambda: opened().to_table(filter=one), picked[:1])
    merge = dataset.merge_insert("key").when_matched_update_all().when_not_matched_insert_all()
    yield "upsert of 1,000", once(lambda: merge.execute(picked))
    yield "delete of 1%", once(lambda: opened().delete("id % 100 = 0"))
    yield "open + count", timed(lambda: opened().count_rows("id >= 0"), rows - rows // 100)
    yield "peak MB", peak_megabytes()


def changes(engine: Any, table: Path, scale: float) -> Figures:
    rows, original = int(500_000 * scale), table.with_suffix(".original")
    write(engine, samples(rows), original, max_rows_per_file=rows // 20)
    keys = np.random.default_rng(5).choice(rows, rows // 100, replace=False)
    source = samples(len(keys), first=rows).set_column(0, "id", pa.array(keys))

    def reset() -> None:
        shutil.rmtree(table, ignore_errors=True)
        shutil.copytree(original, table, copy_function=os.link)

    def change(act: Callable[[Any], object], left: int) -> float:
        def run() -> Any:
            act(engine.dataset(table))
            each_file(table, os.fsync)
            return engine.dataset(table).count_rows()

        return timed(run, left, reset)

    def upsert(dataset: Any) -> None:
        merge = dataset.merge_insert("id").when_matched_update_all()
        merge.when_not_matched_insert_all().execute(source)

    yield "upsert of 1%", change(upsert, rows)
    yield "delete of 1%", change(lambda ds: ds.delete("id % 100 = 0"), rows - rows // 100)
    yield "compaction of 20 files", change(lambda ds: ds.optimize.compact_files(), rows)


def skew(engine: Any, table: Path, scale: float) -> Figures:
    """Jobs that cost far more than their size unless lookups are indexed and turns are fair."""
    rows = int(300_000 * scale)
    data = pa.table({"id": np.arange(rows), "n": np.zeros(rows, np.int64)})
    write(engine, data, table / "ids", max_rows_per_file=100, enable_stable_row_ids=True)
    dataset, ids = engine.dataset(table / "ids"), list(range(rows))
    dataset.update({"n": "1"}, f"id = 0 OR id = {rows - 1}")
    yield (
        "take by id, after an update",
        timed(lambda: dataset._take_rows(ids, ["id"]), data.select([0])),
    )

    data = pa.table({f"c{n}": [n] for n in range(int(10_000 * scale))})
    write(engine, data, table / "wide")
    named = timed(lambda: engine.dataset(table / "wide").to_table(data.column_names), data)
    yield f"name {data.num_columns:,} columns", named

    data, stop = samples(int(500_000 * scale)), threading.Event()
    write(engine, data, table / "busy")
    dataset, picks = (
        engine.dataset(table / "busy"),
        np.random.default_rng(6).integers(0, len(data), 1000),
    )

    def filter_slowly() -> None:
        while not stop.is_set():
            dataset.count_rows("regexp_like(upper(reverse(caption)), '(\\w+ ){6}')")

    with ThreadPoolExecutor() as threads:
        others = [threads.submit(filter_slowly) for _ in range(2)]
        take, expected = partial(dataset.take, picks), data.take(picks)
        try:
            busy = statistics.median(
                timed(take, expected, partial(time.sleep, 0.02)) for _ in range(9)
            )
        finally:
            stop.set()
    for other in others:
        other.result()
    yield "take 1000 beside two filters", busy


def peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def peak_of_write(engine: str, table: Path, batches: int) -> float:
    first = samples(10_000).to_batches()[0]
    # Fresh memory for each batch, as a real source has, without the cost of making new values.
    stream = (pa.concat_batches([first[:1], first[1:]]) for _ in range(batches))
    reader = pa.RecordBatchReader.from_batches(first.schema, stream)
    write(importlib.import_module(engine), reader, table)
    return peak_megabytes()


def peak_of_scan(engine: str, table: Path, batches: int) -> float:
    scanned = importlib.import_module(engine).dataset(table).to_batches()
    if sum(map(len, scanned)) != batches * 10_000:
        raise SystemExit("a result is wrong")
    return peak_megabytes()


def memory(engine: Any, table: Path, scale: float) -> Figures:
    for times in (1, 10):
        batches = int(50 * scale * times)
        for name, peak in (("write", peak_of_write), ("to_batches", peak_of_scan)):
            yield (
                f"{name} of {batches * 6} MB, peak MB",
                apart(peak, engine.__name__, table, batches),
            )
        shutil.rmtree(table)


def peak_of_merge(engine: str, table: Path, batches: int, adds: bool) -> tuple[float, float]:
    """Milliseconds and megabytes, for a stream that has each of the table's keys, shuffled."""
    first, rows = samples(10_000).to_batches()[0], batches * 10_000

    def batch(ids: Any) -> pa.RecordBatch:
        fresh = pa.concat_batches([first[:1], first[1:]])
        return fresh.set_column(0, "id", pa.array(ids)).set_column(2, "score", pa.array(ids / 2))

    stream = map(batch, np.split(np.random.default_rng(7).permutation(rows), batches))
    source = pa.RecordBatchReader.from_batches(first.schema, stream)
    dataset = importlib.import_module(engine).dataset(table)
    start = time.perf_counter()
    if adds:
        dataset.merge(source, "id")
    else:
        merge = dataset.merge_insert("id").when_matched_update_all()
        merge.when_not_matched_insert_all().execute(source)
    each_file(table, os.fsync)
    figures = (time.perf_counter() - start) * 1e3, peak_megabytes()
    found = dataset.to_table(["id", "score"]).sort_by("id")
    if not np.array_equal(found["score"], np.arange(rows) / 2):
        raise SystemExit("a result is wrong")
    return figures


def merges(engine: Any, table: Path, scale: float) -> Figures:
    batches = int(340 * scale)
    write(engine, pa.table({"id": np.arange(batches * 10_000)}), table)
    for name, adds in (("new columns", True), ("upsert", False)):
        elapsed, peak = apart(peak_of_merge, engine.__name__, table, batches, adds)
        yield f"{name} of {batches * 6} MB", elapsed
        yield f"{name} of {batches * 6} MB, peak MB", peak


CASES = {
    case.__name__: case
    for case in (
        cold,
        epoch,
        wide,
        fragments,
        versions,
        appends,
        tall,
        changes,
        skew,
        memory,
        merges,
    )
}


def apart(call: Callable[..., Any], *arguments: Any) -> Any:
    """Calls in a new interpreter."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(call, *arguments).result()


def run(case: str, engine: str, folder: Path, scale: float) -> dict[str, float]:
    return dict(CASES[case](importlib.import_module(engine), folder / engine, scale))


def main() -> None:
    raw = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=raw)
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--engines", default="pennon,lance")
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    engines = arguments.engines.split(",")
    print(f"{'':44}" + "".join(f"{name:>12}" for name in [*engines, "ratio"]))
    for case in arguments.cases.split(","):
        with tempfile.TemporaryDirectory() as folder:
            results = [apart(run, case, name, Path(folder), arguments.scale) for name in engines]
        for row in results[0]:
            cells = [result[row] for result in results]
            shown = "".join(f"{cell:12.2f}" for cell in [*cells, cells[-1] / cells[0]])
            print(f"{case + ': ' + row:44}{shown}", flush=True)


if __name__ == "__main__":
    main()

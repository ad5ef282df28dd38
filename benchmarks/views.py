"""Writing and reading string views directly, beside casting them, for short and long strings.

    python benchmarks/views.py [--megabytes 200] [--rounds 7]

Cells are medians in milliseconds with a warm page cache. The two ways take turns within a round.
Writes include syncing to disk, and the casts are pyarrow's.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import pennon

PLAIN = pa.schema([("text", pa.string())])
VIEWS = pa.schema([("text", pa.string_view())])
WORDS_PER_VALUE = {"short": (1, 3), "long": (10, 60)}


def text(words_per_value: tuple[int, int], megabytes: int) -> pa.Table:
    """Values of Zipf-distributed words, in about this much memory as views."""
    rng = np.random.default_rng(0)
    letters = list("etaoinshrdlcumwfgypbvk")
    words = pa.array("".join(rng.choice(letters, size)) for size in rng.integers(2, 8, 30_000))
    rows = megabytes * 10**6 // (16 + 3 * sum(words_per_value))
    offsets = np.cumsum([0, *rng.integers(*words_per_value, rows)], dtype=np.int32)
    chosen = words.take(rng.zipf(1.2, offsets[-1]) % len(words))
    table = pa.table({"text": pc.binary_join(pa.ListArray.from_arrays(offsets, chosen), " ")})
    return pa.Table.from_batches(table.to_batches(65_536))


def race(calls: list[Callable[[], object]], rounds: int, before: Callable[[], None]) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, samples in zip(calls, times, strict=True):
            before()
            start = time.perf_counter()
            result = call()
            samples.append((time.perf_counter() - start) * 1e3)
            del result
    return [statistics.median(samples) for samples in times]


def measure(plain: pa.Table, folder: Path, rounds: int) -> dict[str, list[float]]:
    views = pa.Table.from_pydict({"text": plain["text"].cast(pa.string_view())})
    writes = race(
        [
            lambda: pennon.write_dataset(views, folder),
            lambda: pennon.write_dataset(views.cast(PLAIN), folder),
        ],
        rounds,
        lambda: shutil.rmtree(folder, ignore_errors=True),
    )
    ds = pennon.dataset(folder)
    if ds.to_table(output_schema=VIEWS) != views:
        raise SystemExit("the views read are not those written")
    reads = race(
        [lambda: ds.to_table(output_schema=VIEWS), lambda: ds.to_table().cast(VIEWS)],
        rounds,
        lambda: None,
    )
    return {"write": writes, "read": reads}


def main() -> None:
    parser = argparse.ArgumentParser(description="String views, direct and through a cast.")
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print(f"{'strings':8}{'rows':>11}{'':7}{'direct':>9}{'with cast':>11}{'ratio':>7}")
    for name, words_per_value in WORDS_PER_VALUE.items():
        table = text(words_per_value, options.megabytes)
        with tempfile.TemporaryDirectory() as root:
            results = measure(table, Path(root) / "text.lance", options.rounds)
        for job, (direct, cast) in results.items():
            print(f"{name:8}{len(table):11,}{job:>7}{direct:9.1f}{cast:11.1f}{cast / direct:7.2f}")


if __name__ == "__main__":
    main()

"""What verifying checksums costs: each table beside a copy in which the reader finds none.

python benchmarks/checksums.py [TABLE...]
"""

import shutil
import statistics
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tables import load

import pennon

PAGE_FIELD, CHECKSUMS_FIELD = 2, 1000


def varint(data: bytearray, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def fields(data: bytearray, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """A protobuf message's delimited fields: number, place of the tag, start and end."""
    while at < end:
        place = at
        tag, at = varint(data, at)
        size, at = varint(data, at)
        if tag & 7 == 2:
            yield tag >> 3, place, at, at + size
            at += size


def hide_checksums(path: Path) -> None:
    """Spoils the seal's magic number, and renumbers the field that locates a page's checksums."""
    data = bytearray(path.read_bytes())
    _, table, _, _, columns = struct.unpack_from("<QQQII", data, len(data) - 40)
    data[struct.unpack_from("<Q", data, len(data) - 56)[0]] = 0
    for start, size in struct.iter_unpack("<QQ", data[table : table + 16 * columns]):
        for number, _, *page in fields(data, start, start + size):
            for inner, place, *_ in list(fields(data, *page)) if number == PAGE_FIELD else []:
                data[place] += 8 * (inner == CHECKSUMS_FIELD)
    path.write_bytes(data)


def compare(call: Callable[[Any], Any], datasets: list[Any], repeats: int) -> str:
    times: list[list[float]] = [[], []]
    for repeat in range(repeats):
        for side in (0, 1) if repeat % 2 else (1, 0):
            start = time.perf_counter()
            call(datasets[side])
            times[side].append(1e3 * (time.perf_counter() - start))
    verified, bare = map(statistics.median, times)
    return f"{verified:9.3f} ms {bare:9.3f} ms {verified / bare - 1:+7.1%}"


def measure(name: str, folder: Path) -> None:
    table, rng = load(name, 1.0), np.random.default_rng(0)
    pennon.write_dataset(table, folder / "written")
    datasets = []
    for side in ("verified", "bare"):
        shutil.copytree(folder / "written", folder / side)
        for path in (folder / side / "data").iterdir():
            # Both are rewritten, so that the page cache holds them in the same way.
            hide_checksums(path) if side == "bare" else path.write_bytes(path.read_bytes())
        datasets.append(pennon.dataset(folder / side))
        if not datasets[-1].to_table().equals(table):
            raise SystemExit(f"the {side} copy of {name} reads wrong")

    def take(count: int) -> Callable[[Any], Any]:
        return lambda dataset: dataset.take(pa.array(rng.integers(0, len(table), count)))

    operations = {
        "scan": (lambda dataset: dataset.to_table(), 20),
        "take 1": (take(1), 3000),
        "take 1000": (take(1000), 100),
    }
    for operation, (call, repeats) in operations.items():
        print(f"{name:12}{operation:10}{compare(call, datasets, repeats)}", flush=True)


if __name__ == "__main__":
    print(f"{'':22}{'verified':>12} {'bare':>12} {'cost':>7}")
    for table_name in sys.argv[1:] or ["lineitem", "embeddings", "documents"]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(table_name, Path(scratch))

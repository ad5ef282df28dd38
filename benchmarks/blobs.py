"""Blobs beside pylance: writing, reading 1,000 at random, and streaming one larger than memory.

    python benchmarks/blobs.py [--rows 4000] [--huge-mib 2048] [--repeats 7]

Times are medians, with the libraries taking turns and the files in the page cache. Every read
opens the table afresh. Pennon's writes are synced to disk; pylance's are not, so its row is also
given with a sync of its files afterwards.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType

import lance
import pyarrow as pa

import pennon

BLOB_BYTES = 100_000
LIBRARIES = (pennon, lance)

# Runs alone in a process, so that the peak is its own.
STREAM = """
import hashlib, pathlib, sys, time
import pyarrow as pa
import pennon

source, table = map(pathlib.Path, sys.argv[1:])
start = time.perf_counter()
with source.open("rb") as file:
    ds = pennon.write_dataset(pa.table({"b": pennon.blob_array([file])}), table)
written = time.perf_counter()
copied = hashlib.file_digest(ds.take_blobs("b", indices=[0])[0], "sha1").digest()
read = time.perf_counter()
with source.open("rb") as file:
    assert copied == hashlib.file_digest(file, "sha1").digest()
status = pathlib.Path("/proc/self/status").read_text()
peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
print(f"in {written - start:.1f} s, out and hashed {read - written:.1f} s, peak {peak:.0f} MB")
"""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def report(name: str, ours: list[float], theirs: list[float]) -> None:
    a, b = statistics.median(ours), statistics.median(theirs)
    print(f"{name:<28}{a * 1e3:>10.1f}{b * 1e3:>12.1f}{b / a:>8.2f}")


def sync(folder: Path) -> None:
    for path in folder.rglob("*"):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def compare_writes(folder: Path, blobs: list[bytes], repeats: int) -> None:
    times: dict[ModuleType, list[float]] = {library: [] for library in LIBRARIES}
    synced = []
    tables = {library: pa.table({"b": library.blob_array(blobs)}) for library in LIBRARIES}
    for _ in range(repeats):
        for library, table in tables.items():
            path = folder / library.__name__
            shutil.rmtree(path, ignore_errors=True)
            times[library].append(seconds(partial(library.write_dataset, table, path)))
        synced.append(times[lance][-1] + seconds(partial(sync, folder / "lance")))
    report(f"write {len(blobs)}", times[pennon], times[lance])
    report(f"write {len(blobs)}, both synced", times[pennon], synced)


def read_blobs(library: ModuleType, path: Path, rows: list[int]) -> list[bytes]:
    return [data for _, data in library.dataset(path).read_blobs("b", indices=rows)]


def take_blobs(library: ModuleType, path: Path, rows: list[int]) -> list[bytes]:
    return [file.read() for file in library.dataset(path).take_blobs("b", indices=rows)]


def compare_reads(folder: Path, blobs: list[bytes], repeats: int) -> None:
    for read in read_blobs, take_blobs:
        times: dict[ModuleType, list[float]] = {library: [] for library in LIBRARIES}
        for seed in range(repeats):
            rows = random.Random(seed).sample(range(len(blobs)), min(1000, len(blobs)))
            for library in LIBRARIES:
                start = time.perf_counter()
                found = read(library, folder / library.__name__, rows)
                times[library].append(time.perf_counter() - start)
                assert found == [blobs[row] for row in rows]
                del found
        report(f"{read.__name__} {len(rows)}", times[pennon], times[lance])


def stream(folder: Path, mebibytes: int) -> None:
    source, block = folder / "huge.bin", random.Random(0).randbytes(1 << 20)
    with source.open("wb") as file:
        for number in range(mebibytes):
            file.write(number.to_bytes(8, "little") + block[8:])
    print(f"one blob of {mebibytes} MiB: ", end="", flush=True)
    subprocess.run([sys.executable, "-c", STREAM, source, folder / "huge"], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--huge-mib", type=int, default=2048)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    generator = random.Random(0)
    blobs = [generator.randbytes(BLOB_BYTES) for _ in range(arguments.rows)]
    print(f"{'blobs of 100 KB':<28}{'Pennon ms':>10}{'pylance ms':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        compare_writes(Path(folder), blobs, arguments.repeats)
        compare_reads(Path(folder), blobs, arguments.repeats)
    with tempfile.TemporaryDirectory() as folder:
        stream(Path(folder), arguments.huge_mib)


if __name__ == "__main__":
    main()

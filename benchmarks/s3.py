"""Requests and time for reading a table on S3, beside pylance, with latency added to each request.

    python benchmarks/s3.py [--rows 1000000] [--rounds 3] [--latency 20]

Both libraries read the same files: first pylance's, then Pennon's. Every row begins with a cold
open. The server is moto on loopback, behind a proxy that adds the latency and answers ranged reads
from memory, since moto would copy a whole object for each. Times are medians in milliseconds.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa

import pennon

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python"))
from servers import BUCKET, Proxy, Request, s3_options, s3_server

Reply = tuple[int, list[tuple[str, str]], Any]


class CachingProxy(Proxy):
    def __init__(self, upstream: int) -> None:
        super().__init__(upstream)
        self.objects: dict[str, Reply] = {}

    def forward(self, request: Request) -> Reply:
        if request.method != "GET" or not (span := request.headers["range"]):
            return super().forward(request)
        if request.path not in self.objects:
            del request.headers["range"]
            self.objects[request.path] = super().forward(request)
        status, headers, body = self.objects[request.path]
        if status != 200:
            return status, headers, body
        first, last = span.removeprefix("bytes=").split("-")
        start = int(first) if first else max(len(body) - int(last), 0)
        end = min(int(last) + 1, len(body)) if first and last else len(body)
        content_range = ("content-range", f"bytes {start}-{end - 1}/{len(body)}")
        return 206, [*headers, content_range], memoryview(body)[start:end]


def table(rows: int) -> pa.Table:
    random = np.random.default_rng(0)
    words = pa.array(f"{n:x} and some more words" for n in random.integers(0, 2**40, 50_000))
    return pa.table(
        {
            "id": np.arange(rows),
            "price": random.random(rows),
            "kind": pa.array(list("abcdefgh")).take(random.integers(0, 8, rows)),
            "text": words.take(random.integers(0, len(words), rows)),
            "vector": pa.FixedSizeListArray.from_arrays(random.random(rows * 16, np.float32), 16),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--latency", type=float, default=20, help="milliseconds")
    arguments = parser.parse_args()
    data = table(arguments.rows)
    picked = np.random.default_rng(1).integers(0, len(data), 1000).tolist()
    jobs: dict[str, tuple[Callable[[Any], object], object]] = {
        "open": (lambda opened: opened.version, 1),
        "take 1": (lambda opened: opened.take(picked[:1]), data.take(picked[:1])),
        "take 1000": (lambda opened: opened.take(picked), data.take(picked)),
        "scan": (lambda opened: opened.to_table(), data),
    }
    print(f"{'':22}{'pylance':^26}{'Pennon':^26}")
    print(f"{'files of':10}{'open, then':12}" + f"{'requests':>10}{'rounds':>8}{'ms':>8}" * 2)
    with s3_server() as port, CachingProxy(port) as proxy:
        proxy.delay = arguments.latency / 1000
        for writer in lance, pennon:
            uri = f"s3://{BUCKET}/{writer.__name__}"
            writer.write_dataset(data, uri, storage_options=s3_options(port))
            pennon.dataset(
                uri, storage_options=s3_options(proxy.port)
            ).to_table()  # Fills the proxy.
            for name, (job, expected) in jobs.items():
                cells = [
                    measure(library, uri, job, expected, proxy, arguments.rounds)
                    for library in (lance, pennon)
                ]
                print(f"{writer.__name__:10}{name:12}" + "".join(cells), flush=True)


def measure(
    library: Any,
    uri: str,
    job: Callable[[Any], object],
    expected: object,
    proxy: Proxy,
    rounds: int,
) -> str:
    times = []
    for _ in range(rounds):
        # A setting that no earlier open had, so that nothing is reused: not even a connection.
        options = s3_options(proxy.port, user_agent=f"benchmark-{time.monotonic_ns()}")
        proxy.requests.clear()
        start = time.perf_counter()
        result = job(library.dataset(uri, storage_options=options))
        times.append((time.perf_counter() - start) * 1e3)
        assert result == expected
    trips = proxy.rounds() if proxy.delay else "-"
    return f"{len(proxy.requests):10}{trips:>8}{statistics.median(times):8.0f}"


if __name__ == "__main__":
    main()

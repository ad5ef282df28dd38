"""What one scan has cost, for its `scan_stats_callback`."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from pennon import _pennon


@dataclass(frozen=True)
class ScanStatistics:
    """Reads that other threads made meanwhile, of the same opening of the table, count too."""

    iops: int
    requests: int
    bytes_read: int
    all_counts: dict[str, int]
    all_times: dict[str, int]
    """In nanoseconds."""
    # pylance counts these, and Pennon does not.
    indices_loaded: None = None
    parts_loaded: None = None
    index_comparisons: None = None
    index_cache_hits: None = None
    index_cache_misses: None = None


def measured(
    start: Callable[[], Iterator[pa.RecordBatch]],
    table: _pennon.Table,
    callback: Callable[[ScanStatistics], object],
) -> Iterator[pa.RecordBatch]:
    """The batches of `start`, after the last of which `callback` is told their cost."""
    before, began, rows = table.io_stats(), time.perf_counter_ns(), 0
    for batch in start():
        rows += len(batch)
        yield batch
    after, elapsed = table.io_stats(), time.perf_counter_ns() - began
    reads, size = after[0] - before[0], after[1] - before[1]
    try:
        callback(ScanStatistics(reads, reads, size, {"output_rows": rows}, {"elapsed": elapsed}))
    except Exception:
        import logging

        logging.getLogger("pennon").exception("scan_stats_callback failed")

"""Counts of reads and writes, and of a table's fragments."""

import json
from dataclasses import dataclass
from typing import Any, TypedDict

from pennon import _pennon
from pennon._arguments import raising, unsupported
from pennon.errors import IndexNotFoundError, NotFoundError


@dataclass(frozen=True)
class IOStats:
    """Requests to storage, and the bytes in them."""

    read_iops: int
    read_bytes: int
    write_iops: int
    written_bytes: int


def iops_counter() -> int:
    """The reads that this process has made of any table."""
    return _pennon.process_reads()[0]


def bytes_read_counter() -> int:
    """The bytes that this process has read of any table."""
    return _pennon.process_reads()[1]


class DatasetStats(TypedDict):
    num_deleted_rows: int
    num_fragments: int
    num_small_files: int


class ColumnStats(TypedDict):
    bytes_on_disk: int
    encodings: list[str]
    pages: int


@dataclass
class FieldStatistics:
    id: int
    bytes_on_disk: int


@dataclass
class DataStatistics:
    fields: list[FieldStatistics]


class LanceStats:
    """How a table is stored: `ds.stats`."""

    def __init__(self, table: _pennon.Table) -> None:
        self._table = table

    def dataset_stats(self, max_rows_per_group: int = 1024) -> DatasetStats:
        """A small file is a fragment with fewer than `max_rows_per_group` rows."""
        fragments = self._table.fragments()
        return {
            "num_deleted_rows": sum(deleted for _, _, deleted, _ in fragments),
            "num_fragments": len(fragments),
            "num_small_files": sum(rows < max_rows_per_group for _, rows, _, _ in fragments),
        }

    def data_stats(self) -> DataStatistics:
        """The size of each field's own pages, with deleted rows and without the bytes of blobs."""
        return DataStatistics([FieldStatistics(*it) for it in _pennon.field_sizes(self._table)])

    def column_stats(self) -> dict[str, ColumnStats]:
        """Each column's size, its layouts and codecs, and the most pages that it has in a file."""
        return {
            name: {"bytes_on_disk": size, "encodings": encodings, "pages": pages}
            for name, size, encodings, pages in self._table.column_storage()
        }

    def index_stats(self, index_name: str) -> dict[str, Any]:
        """The rows and fragments that an index covers and lacks, and figures of each segment."""
        with raising(IndexNotFoundError, NotFoundError):
            stats: dict[str, Any] = json.loads(_pennon.Indices(self._table).statistics(index_name))
        return stats

    column_layout_stats = unsupported("column_layout_stats (see column_stats)")
    zone_statistics = unsupported("listing the statistics of zones")

"""`ds.optimize`: the upkeep of a table's fragments and indices."""

import json
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pennon import _pennon
from pennon._arguments import Extras, at_least, raising
from pennon._reading import Reading
from pennon.errors import IndexNotFoundError, NotFoundError

_COMPACT = Extras(
    hints="batch_size binary_copy_read_batch_bytes compaction_mode data_cache_bytes "
    "defer_index_remap max_rows_per_group num_threads",
    unbuilt="data_storage_version max_data_files_per_fragment max_source_bytes "
    "max_source_fragments max_source_rows min_bytes_per_file scope source_budget_mode",
)
_INDICES = Extras(hints="max_rows_per_task", unbuilt="max_rows_to_consolidate")


@dataclass(frozen=True)
class CompactionMetrics:
    fragments_removed: int
    fragments_added: int
    files_removed: int
    files_added: int


class DatasetOptimizer:
    """Maintenance of a table's files: `ds.optimize`."""

    def __init__(self, dataset: Reading) -> None:
        self._dataset = dataset

    def compact_files(
        self,
        *,
        target_rows_per_fragment: int | None = None,
        max_bytes_per_file: int | None = None,
        materialize_deletions: bool | None = None,
        materialize_deletions_threshold: float | None = None,
        excluded_fragment_ids: Iterable[int] | None = None,
        **options: Any,
    ) -> CompactionMetrics:
        """Joins small fragments, and rewrites those with many deleted rows. Rows keep their order.

        `materialize_deletions_threshold` is the share of deleted rows that counts as many.
        """
        _COMPACT.check("compact_files", options)
        base = self._dataset._table
        table, counts = _pennon.Changes(base).compact_files(
            target_rows_per_fragment,
            max_bytes_per_file,
            materialize_deletions,
            materialize_deletions_threshold,
            list(excluded_fragment_ids or ()),
        )
        _pennon.advance(self._dataset, base, table)
        return CompactionMetrics(*counts)

    def optimize_indices(
        self,
        *,
        num_indices_to_merge: int | None = None,
        index_names: Sequence[str] | None = None,
        max_rows_per_segment: int | None = None,
        retrain: bool | None = None,
        **options: Any,
    ) -> None:
        """Indexes the rows that all indices, or those named, do not cover yet.

        They get a new segment, which takes in the newest `num_indices_to_merge`, or by default
        those that are small beside it. With `retrain`, vector indices are built again with new
        centroids, as they are anyway once the table has grown fourfold.
        """
        _INDICES.check("optimize_indices", options)
        at_least(0, num_indices_to_merge=num_indices_to_merge)
        at_least(1, max_rows_per_segment=max_rows_per_segment)
        plan = index_names, num_indices_to_merge, max_rows_per_segment, bool(retrain)
        with raising(IndexNotFoundError, NotFoundError):
            self._dataset._move(lambda table: _pennon.Indices(table).optimize(*plan))
        for index in json.loads(_pennon.Indices(self._dataset._table).describe()):
            if index_names is None and index["unusable"] and index["unindexed_rows"]:
                message = f"the index {index['name']!r} was not updated: {index['unusable']}"
                warnings.warn(message, stacklevel=2)

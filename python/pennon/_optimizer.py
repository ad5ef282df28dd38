"""`ds.optimize`: the upkeep of a table's fragments and indices."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from pennon import _pennon
from pennon._arguments import Extras, at_least, raising, unsupported
from pennon._auto_cleanup import AutoCleaning
from pennon._progress import RowProgress, of_rows
from pennon._reading import Reading
from pennon.errors import IndexNotFoundError, NotFoundError

_COMPACT = Extras(
    hints="batch_size binary_copy_read_batch_bytes compaction_mode data_cache_bytes "
    "defer_index_remap io_buffer_size max_rows_per_group num_threads",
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


@dataclass
class CompactPlan:
    target_rows_per_fragment: int | None = None
    max_bytes_per_file: int | None = None
    materialize_deletions: bool | None = None
    materialize_deletions_threshold: float | None = None
    excluded_fragment_ids: Sequence[int] = ()

    @classmethod
    def of(cls, call: str, options: Mapping[str, Any]) -> "CompactPlan":
        names = {field.name for field in fields(cls)}
        _COMPACT.check(call, {name: options[name] for name in options.keys() - names})
        plan = cls(**{name: options[name] for name in options.keys() & names})
        plan.excluded_fragment_ids = list(plan.excluded_fragment_ids or ())
        return plan


class DatasetOptimizer(AutoCleaning):
    """Maintenance of a table's files: `ds.optimize`."""

    def __init__(self, dataset: Reading) -> None:
        self._dataset = dataset

    inline_deletions = unsupported("inline_deletions (see compact_files)")

    def compact_files(
        self, *, progress: RowProgress | None = None, **options: Any
    ) -> CompactionMetrics:
        """Joins small fragments, and rewrites those with many deleted rows. Rows keep their order.

        Args:
            target_rows_per_fragment, max_bytes_per_file: The size of a fragment that is not small.
            materialize_deletions: Whether deleted rows alone are a reason to rewrite one.
            materialize_deletions_threshold: The share of deleted rows that counts as many.
            excluded_fragment_ids: Those to leave alone.
            progress: Is called with the rows done and their total.
        """
        base, plan = self._dataset._table, CompactPlan.of("compact_files", options)
        table, counts = of_rows(progress, lambda: _pennon.Changes(base).compact_files(plan))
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

"""`merge_insert`: what to do with rows whose keys match, and with those whose keys do not."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypedDict

import pyarrow as pa

from pennon import _filters, _input, _pennon
from pennon._arguments import unsupported
from pennon._filters import Filter
from pennon._operation_json import transaction_of
from pennon._operations import Transaction
from pennon._reading import Reading

RETRIES = 10
RETRY_TIMEOUT = timedelta(seconds=30)


class ExecuteResult(TypedDict):
    num_inserted_rows: int
    num_updated_rows: int
    num_deleted_rows: int


@dataclass
class Plan:
    on: list[str]
    when_matched: tuple[str, str | None] = ("keep", None)
    insert_unmatched: bool = False
    when_not_in_source: tuple[str, str | _pennon.Expr | None] = ("keep", None)
    write_mode: str = "auto"
    use_index: bool = True
    retries: int = RETRIES
    timeout: timedelta = RETRY_TIMEOUT


class MergeInsertBuilder:
    """Made by `LanceDataset.merge_insert`. Choose what happens, and then `execute`."""

    def __init__(self, dataset: Reading, on: list[str]) -> None:
        self._dataset, self._plan = dataset, Plan(on)

    def when_matched_update_all(self, condition: str | None = None) -> MergeInsertBuilder:
        """Replaces the source's columns in matching rows, where `condition` holds.

        The condition is SQL over `source.NAME` and `target.NAME`.
        """
        self._plan.when_matched = "update", condition
        return self

    def when_matched_delete(self) -> MergeInsertBuilder:
        self._plan.when_matched = "delete", None
        return self

    def when_matched_fail(self) -> MergeInsertBuilder:
        self._plan.when_matched = "fail", None
        return self

    def when_not_matched_insert_all(self) -> MergeInsertBuilder:
        self._plan.insert_unmatched = True
        return self

    def when_not_matched_by_source_delete(self, expr: Filter | None = None) -> MergeInsertBuilder:
        """Deletes the rows that the source lacks, or those of them for which `expr` is true."""
        known, exact = (
            (None, True) if expr is None else _filters.condition(expr, self._dataset._table)
        )
        if not exact:
            raise ValueError(f"a merge cannot evaluate {expr}; give the condition as SQL")
        self._plan.when_not_in_source = "delete", known
        return self

    def conflict_retries(self, max_retries: int) -> MergeInsertBuilder:
        self._plan.retries = max_retries
        return self

    def retry_timeout(self, timeout: timedelta) -> MergeInsertBuilder:
        self._plan.timeout = timeout
        return self

    def write_mode(self, mode: str) -> MergeInsertBuilder:
        """One of "auto", "rewrite_rows" and "rewrite_columns"."""
        self._plan.write_mode = mode
        return self

    def use_index(self, use_index: bool) -> MergeInsertBuilder:
        """Whether indices may be used to find the keys. The result is the same."""
        self._plan.use_index = use_index
        return self

    def execute(self, data_obj: Any, *, schema: pa.Schema | None = None) -> ExecuteResult:
        """Merges anything that `write_dataset` takes, in one commit.

        What a row leaves out keeps its value: a column, a key of its dict, or a field of a struct.
        """
        source = self._source(data_obj, schema)
        return _result(
            *self._dataset._count_change(
                lambda table: _pennon.Changes(table).merge_insert(source, self._plan)
            )
        )

    def execute_uncommitted(
        self, data_obj: Any, *, schema: pa.Schema | None = None
    ) -> tuple[Transaction, ExecuteResult]:
        """Writes the merge's files, and gives the transaction for `LanceDataset.commit`."""
        changes = _pennon.Changes(self._dataset._table)
        described, counts = changes.merge_uncommitted(self._source(data_obj, schema), self._plan)
        return transaction_of(described), _result(*counts)

    def _source(self, data: Any, schema: pa.Schema | None) -> _input.Stream:
        return _input.stream(data, schema, lambda: self._dataset._table.schema, partial=True)

    execute_batches = execute_dataset = execute
    execute_uncommitted_batches = execute_uncommitted_dataset = execute_uncommitted
    execute_replayable = unsupported("execute_replayable (see execute)")
    explain_plan = analyze_plan = analyze_plan_report = unsupported("the plans of merges")
    analyze_plan_batches = analyze_plan_dataset = analyze_plan_replayable = analyze_plan
    data_storage_version = unsupported("a merge in another file version than the table's")
    target_bases = target_all_bases = unsupported("writing to several base paths")
    mark_sstables_as_compacted = unsupported("MemWAL")


def _result(inserted: int, updated: int, deleted: int) -> ExecuteResult:
    return {"num_inserted_rows": inserted, "num_updated_rows": updated, "num_deleted_rows": deleted}

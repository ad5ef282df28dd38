"""The changes between two versions of a table."""

from typing import Any

import pyarrow as pa

from pennon import _pennon
from pennon._arguments import raising
from pennon.errors import NotFoundError


class VersionNotFoundError(NotFoundError, RuntimeError):
    """One end of a delta is not among the table's versions."""


class DatasetDelta:
    """Made by `LanceDataset.delta`. Its rows need stable row ids, and its transactions do not."""

    def __init__(self, dataset: Any, begin_version: int, end_version: int) -> None:
        self._dataset, self._begin, self._end = dataset, begin_version, end_version

    def list_transactions(self) -> list[Any]:
        """Those that made each version after the first, up to the last."""
        found = map(self._dataset.read_transaction, range(self._begin + 1, self._end + 1))
        return [transaction for transaction in found if transaction is not None]

    def get_inserted_rows(self) -> pa.RecordBatchReader:
        """The rows that only the last version has, with their ids and versions."""
        return self._read("inserted")

    def get_updated_rows(self) -> pa.RecordBatchReader:
        """The same for the rows that both have and that have changed, with their last values."""
        return self._read("updated")

    def get_deleted_row_ids(self) -> pa.RecordBatchReader:
        """The `_rowid` of each row that only the first version has."""
        return self._read("deleted")

    def _read(self, rows: str) -> pa.RecordBatchReader:
        with raising(VersionNotFoundError, NotFoundError):
            batches = _pennon.Scan.delta(self._dataset._table, self._begin, self._end, rows)
        return pa.RecordBatchReader.from_batches(batches.schema, batches)

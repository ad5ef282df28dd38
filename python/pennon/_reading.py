"""The half of `LanceDataset` that reads: scans, takes, fragments and statistics."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.fs

from pennon import _pennon
from pennon._arguments import Extras, at_least, unsupported
from pennon._delta import DatasetDelta
from pennon._filters import Filter
from pennon._scanner import Columns, LanceScanner
from pennon._statistics import IOStats, LanceStats
from pennon.fragment import LanceFragment

if TYPE_CHECKING:
    from pennon._sql import Parameters, SqlQueryBuilder

_ALL_COLUMNS = _pennon.Projection()
_UNSAID: Any = object()
# All but the first are pyarrow's.
_TAKE = Extras(hints="io_parallelism batch_readahead fragment_readahead memory_pool use_threads")


# DuckDB and Polars push columns and filters down only into a pyarrow dataset, so this is one, with
# every method replaced. pyarrow's C++ goes past those methods, and would crash the process if it
# found nothing behind them. It finds a missing file, whose name says what to do instead.
_ADVICE = "pyarrow cannot scan a Lance table by itself; give it ds.scanner().to_reader()"
_NO_SCHEMA = pa.schema([])
_UNREADABLE = pyarrow.dataset.FileSystemDataset.from_paths(
    [_ADVICE], _NO_SCHEMA, pyarrow.dataset.IpcFileFormat(), pyarrow.fs.LocalFileSystem()
)


class FragmentIds(set[int]):
    """A set that goes through its members in ascending order, as pylance's `Bitmap` does."""

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(super().__iter__()))


class Reading(pyarrow.dataset.UnionDataset):
    _table: _pennon.Table
    _storage_options: dict[str, str]
    _scan_defaults: dict[str, Any]
    _io_seen = (0, 0, 0, 0)

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        dataset = super().__new__(cls)
        pyarrow.dataset.UnionDataset.__init__(dataset, _NO_SCHEMA, [_UNREADABLE])
        return dataset

    def _move(self, step: Callable[[_pennon.Table], _pennon.Table]) -> None:
        """Goes on to the version that `step` makes of this one, or another thread's later one."""
        base = self._table
        _pennon.advance(self, base, step(base))

    def _count_change(
        self, change: Callable[[_pennon.Table], "_pennon.Counted"]
    ) -> tuple[int, int, int]:
        """Like `_move`, and gives the rows inserted, updated and deleted."""
        base = self._table
        table, inserted, updated, deleted = change(base)
        _pennon.advance(self, base, table)
        return inserted, updated, deleted

    @property
    def schema(self) -> pa.Schema:
        """The schema of what `to_table()` returns, in which blobs are descriptors."""
        return self.scanner().projected_schema if self._scan_defaults else self._table.schema

    def __len__(self) -> int:
        return self.count_rows()

    def scanner(
        self,
        columns: Columns | None = _UNSAID,
        filter: Filter | None = _UNSAID,
        limit: int | None = None,
        offset: int | None = None,
        **options: Any,
    ) -> LanceScanner:
        """Prepares a scan of the rows in table order or sorted, or a search.

        Args:
            columns: Names of columns or nested fields, or a dict of names and SQL expressions.
            filter: A SQL condition or a pyarrow expression.
            limit, offset: Counted among the rows that pass the filter.
            order_by: A list of names, or of `ColumnOrdering`. The limit and offset come after it.
            sort_memory_bytes: What a sort holds before it goes on in temporary files.
            nearest: Gives the `k` rows whose vectors in `column` are nearest to `q`, with a column
                `_distance`. Its other keys are `metric`, `recall`, `distance_range`, `use_index`,
                `nprobes`, `minimum_nprobes`, `maximum_nprobes`, `refine_factor` and `ef`.
            full_text_query: Gives the rows that match, the best first, with a column `_score`. It
                is a text, a dict of a `query` and its `columns`, or one of `pennon.query`.
            prefilter: With `False`, the filter only drops some of the best rows of all.
            fast_search: The search leaves out the rows that its index does not cover.
            batch_size, batch_size_bytes: Bounds on the batches.
            strict_batch_size: Every batch but the last has exactly `batch_size` rows.
            fragments: Read only these, in this order.
            with_row_id, with_row_address: Add the column `_rowid` or `_rowaddr`.
            include_deleted_rows: Also gives those that are still stored, with a null `_rowid`.
            scan_stats_callback: Is given a `ScanStatistics` after the last batch.
            use_stats: Whether statistics may be used to skip rows.
            use_scalar_index, ignored_scalar_indices: Do without all indices, or those named.
            blob_handling: "all_binary" gives the bytes of blobs in place of their descriptors.
            output_schema: The result's schema with views in place of some strings or binaries.
        """
        # Query engines ask so, and mean a part of the rows and columns that the defaults give.
        if (
            self._scan_defaults
            and isinstance(columns, list | None)
            and isinstance(filter, pyarrow.dataset.Expression | None)
            and not (options or limit is not None or offset is not None)
        ):
            return self._scan(None, None, None, None, {})._within(columns, filter)
        return self._scan(columns, filter, limit, offset, options)

    def _scan(
        self,
        columns: Columns | None,
        filter: Filter | None,
        limit: int | None,
        offset: int | None,
        options: dict[str, Any],
    ) -> LanceScanner:
        options.update(columns=columns, filter=filter, limit=limit, offset=offset)
        given = {k: v for k, v in options.items() if v is not None and v is not _UNSAID}
        return LanceScanner(self._table, self, **self._scan_defaults | given)

    def to_table(
        self,
        columns: Columns | None = None,
        filter: Filter | None = None,
        limit: int | None = None,
        offset: int | None = None,
        **options: Any,
    ) -> pa.Table:
        """Reads into memory. The arguments are those of `scanner`."""
        return self._scan(columns, filter, limit, offset, options).to_table()

    def to_batches(
        self,
        columns: Columns | None = None,
        filter: Filter | None = None,
        limit: int | None = None,
        offset: int | None = None,
        **options: Any,
    ) -> Iterator[pa.RecordBatch]:
        """Reads as a stream, in bounded memory. The arguments are those of `scanner`."""
        return self._scan(columns, filter, limit, offset, options).to_batches()

    def to_pandas(
        self,
        columns: Columns | None = None,
        filter: Filter | None = None,
        limit: int | None = None,
        offset: int | None = None,
        **options: Any,
    ) -> Any:
        """Reads a pandas frame. Takes the options of `scanner` and of pyarrow's `to_pandas`."""
        conversion = {name: options.pop(name) for name in _TO_PANDAS & options.keys()}
        return self._scan(columns, filter, limit, offset, options).to_pandas(**conversion)

    def to_polars(
        self,
        columns: Columns | None = None,
        filter: Filter | None = None,
        limit: int | None = None,
        offset: int | None = None,
        **options: Any,
    ) -> Any:
        """A Polars lazy frame of this version. The arguments are those of `scanner`."""
        return self._scan(columns, filter, limit, offset, options).to_polars()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scanner().__arrow_c_stream__(requested_schema)

    def head(self, num_rows: int, **options: Any) -> pa.Table:
        """The first rows. The options are those of `scanner`."""
        return self.to_table(limit=num_rows, **options)

    def slice(self, start: int, end: int, columns: Columns | None = None) -> pa.Table:
        """The rows from `start` up to `end`."""
        at_least(start, end=end)
        return self.to_table(columns, limit=end - start, offset=start)

    def count_rows(self, filter: Filter | None = None, **options: Any) -> int:
        """The number of rows that pass `filter`. Without one, no data is read."""
        if filter is None and not options and not self._scan_defaults:
            return self._table.count_rows()
        return self.scanner(filter=filter, **options).count_rows()

    def take(
        self,
        indices: Iterable[int],
        columns: Columns | None = None,
        *,
        output_schema: pa.Schema | None = None,
        **options: Any,
    ) -> pa.Table:
        """The rows at these positions, in this order. Positions may repeat."""
        if columns is None and output_schema is None and not options:
            return self._table.take(indices, "indices", _ALL_COLUMNS)
        return self._take(indices, "indices", columns, output_schema, options)

    def take_rows(
        self,
        row_ids: Iterable[int],
        columns: Columns | None = None,
        *,
        output_schema: pa.Schema | None = None,
        **options: Any,
    ) -> pa.Table:
        """Like `take`, by values of `_rowid`."""
        return self._take(row_ids, "ids", columns, output_schema, options)

    _take_rows = take_rows  # Its name in pylance.

    def take_addresses(
        self,
        addresses: Iterable[int],
        columns: Columns | None = None,
        *,
        output_schema: pa.Schema | None = None,
        **options: Any,
    ) -> pa.Table:
        """Like `take`, by values of `_rowaddr`."""
        return self._take(addresses, "addresses", columns, output_schema, options)

    def _take(
        self,
        rows: Iterable[int],
        by: str,
        columns: Columns | None,
        output_schema: pa.Schema | None,
        options: dict[str, Any],
    ) -> pa.Table:
        blobs = options.pop("blob_handling", None)
        _TAKE.check("take", options)
        projection = _pennon.Projection(columns, output_schema, nested=True, blobs=blobs)
        return self._table.take(rows, by, projection)

    def sample(
        self,
        num_rows: int,
        columns: Columns | None = None,
        randomize_order: bool = True,
        **options: Any,
    ) -> pa.Table:
        """Distinct rows chosen by Python's `random`, so `random.seed` repeats the choice."""
        snapshot: Reading = self.__copy__()
        total = snapshot._table.count_rows()
        if not 0 <= num_rows <= total:
            raise ValueError(f"cannot sample {num_rows} rows from a table of {total}")
        rows = random.sample(range(total), num_rows)
        return snapshot.take(rows if randomize_order else sorted(rows), columns, **options)

    def get_fragments(self, filter: Filter | None = None) -> list[LanceFragment]:
        """The fragments in order; with `filter`, those that statistics cannot rule out."""
        snapshot = self.__copy__()
        if filter is None:
            rows = snapshot._table.fragments()
        else:
            rows = snapshot.scanner(filter=filter)._scan.candidate_fragments()
        return [LanceFragment._of(snapshot, row) for row in rows]

    def get_fragment(self, fragment_id: int) -> LanceFragment | None:
        snapshot = self.__copy__()
        row = snapshot._table.fragment(fragment_id)
        return None if row is None else LanceFragment._of(snapshot, row)

    def fragment_ids(self) -> FragmentIds:
        return FragmentIds(row[0] for row in self._table.fragments())

    def get_row_addresses(self, row_ids: Iterable[int | None]) -> pa.UInt64Array:
        """The `_rowaddr` for each `_rowid`; null for a null, and for a stable id of no row."""
        if isinstance(row_ids, pa.ChunkedArray):
            row_ids = row_ids.combine_chunks()
        ids = pa.array(row_ids, pa.uint64())
        found = pa.array(_pennon.Scan.row_addresses(self._table, ids.fill_null(0)), pa.uint64())
        return pc.if_else(ids.is_valid(), found, None)

    def delta(
        self,
        compared_against: int | None = None,
        *,
        begin_version: int | None = None,
        end_version: int | None = None,
    ) -> DatasetDelta:
        """What has changed since the version `compared_against`, or between two others."""
        snapshot = self.__copy__()
        if compared_against is not None:
            if begin_version is not None or end_version is not None:
                raise ValueError(
                    "Cannot combine compared_against with begin_version or end_version"
                )
            begin_version, end_version = compared_against, snapshot._table.version
        elif begin_version is None and end_version is None:
            raise ValueError(
                "Must specify either compared_against, or begin_version and end_version"
            )
        elif begin_version is None or end_version is None:
            raise ValueError("Must specify both begin_version and end_version")
        at_least(0, begin_version=begin_version, end_version=end_version)
        return DatasetDelta(snapshot, begin_version, end_version)

    def sql(self, sql: str, *, parameters: "Parameters | None" = None) -> "SqlQueryBuilder":
        """Prepares a SELECT of this version, which it calls `dataset`. It needs DuckDB."""
        from pennon._sql import SqlQueryBuilder

        builder = SqlQueryBuilder(self.__copy__(), sql)
        return builder if parameters is None else builder.parameters(parameters)

    def __copy__(self) -> Any:
        copy = type(self).__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    @property
    def stats(self) -> LanceStats:
        return LanceStats(self._table)

    def io_stats_snapshot(self) -> IOStats:
        """Reads and writes since the table was opened, or since `io_stats_incremental`."""
        return self._io_since(self._table.io_stats())

    def io_stats_incremental(self) -> IOStats:
        """Like `io_stats_snapshot`, and starts counting again from zero."""
        totals = self._table.io_stats()
        stats, self._io_seen = self._io_since(totals), totals
        return stats

    def _io_since(self, totals: tuple[int, int, int, int]) -> IOStats:
        return IOStats(*(now - seen for now, seen in zip(totals, self._io_seen, strict=True)))

    filter = unsupported("Dataset.filter (give filter= to a scan)")
    join = join_asof = unsupported("joins (DuckDB and Polars can query a dataset)")
    sort_by = unsupported("sorting a dataset (give order_by= to a scan)")
    replace_schema = unsupported("replace_schema (see alter_columns)")
    partition_expression = pyarrow.dataset.scalar(True)


_TO_PANDAS = {
    "blob_mode",
    "categories",
    "coerce_temporal_nanoseconds",
    "date_as_object",
    "deduplicate_objects",
    "ignore_metadata",
    "integer_object_nulls",
    "maps_as_pydicts",
    "safe",
    "self_destruct",
    "split_blocks",
    "strings_to_categorical",
    "timestamp_as_object",
    "types_mapper",
    "zero_copy_only",
}

"""Scans: a choice of columns and rows, to be read as a table, a stream or a count."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from pennon import _batching, _pennon
from pennon._arguments import Extras, at_least
from pennon._blobs import blob_files, is_descriptor
from pennon._filters import Filter, native_filter
from pennon._ordering import ColumnOrdering, native_order
from pennon._scan_statistics import ScanStatistics, measured
from pennon._text import TextQuery, native_query
from pennon._vectors import Nearest, search_of
from pennon.errors import InvalidInputError, NotVectorsError, SchemaMismatchError

Columns = Sequence[str] | Mapping[str, str]

_EXTRAS = Extras(
    hints="batch_readahead fragment_readahead io_buffer_size late_materialization memory_pool "
    "scan_in_order use_threads",
    unbuilt="index_segments row_addr_allowlist row_addr_blocklist",
    fast_search=False,
)


@dataclass
class Request:
    """Which rows a scan reads, and in what batches."""

    limit: int | None = None
    offset: int | None = None
    batch_size: int | None = None
    batch_size_bytes: int | None = None
    fragments: list[int] | None = None
    use_stats: bool = True
    use_indices: bool = True
    ignored_indices: Sequence[str] = ()
    nearest: Nearest | None = None
    # A query, `prefilter` and `fast_search`.
    text: tuple[Any, bool, bool] | None = None
    order: Sequence[tuple[str, bool, bool]] = ()
    sort_memory: int | None = None
    with_deleted: bool = False


class LanceScanner:
    """A scan of one version of a table, made by `LanceDataset.scanner`. It can be run again."""

    def __init__(
        self,
        table: _pennon.Table,
        dataset: Any = None,
        /,
        *,
        columns: Columns | None = None,
        filter: Filter | None = None,
        limit: int | None = None,
        offset: int | None = None,
        batch_size: int | None = None,
        batch_size_bytes: int | None = None,
        strict_batch_size: bool = False,
        fragments: Iterable[Any] | None = None,
        with_row_id: bool = False,
        with_row_address: bool = False,
        use_stats: bool = True,
        use_scalar_index: bool = True,
        ignored_scalar_indices: Sequence[str] = (),
        output_schema: pa.Schema | None = None,
        blob_handling: str | None = None,
        nearest: Mapping[str, Any] | None = None,
        full_text_query: TextQuery | None = None,
        prefilter: bool = True,
        disable_scoring_autoprojection: bool = False,
        order_by: Sequence[ColumnOrdering | str] | None = None,
        sort_memory_bytes: int | None = None,
        include_deleted_rows: bool = False,
        scan_stats_callback: Callable[[ScanStatistics], object] | None = None,
        **options: Any,
    ) -> None:
        search = text = None
        if nearest is not None or full_text_query is not None:
            reach = bool(prefilter), bool(options.pop("fast_search", False))
            if nearest is not None:
                search = search_of(nearest, *reach)
            if full_text_query is not None:
                text = (native_query(full_text_query), *reach)
        _EXTRAS.check("scanner", options)
        at_least(0, limit=limit, offset=offset)
        at_least(1, batch_size=batch_size, batch_size_bytes=batch_size_bytes)
        ids = None if fragments is None else [getattr(f, "fragment_id", f) for f in fragments]
        aids = use_stats, use_scalar_index, ignored_scalar_indices
        request = Request(limit, offset, batch_size, batch_size_bytes, ids, *aids, search, text)
        if order_by is not None:
            at_least(1, sort_memory_bytes=sort_memory_bytes)
            request.order, request.sort_memory = native_order(order_by), sort_memory_bytes
        if include_deleted_rows:
            named = columns.values() if isinstance(columns, Mapping) else columns or ()
            if not with_row_id and "_rowid" not in named:
                raise InvalidInputError(
                    "include_deleted_rows is set but with_row_id is false; a null _rowid is what "
                    "marks a deleted row"
                )
            request.with_deleted = True
        if scan_stats_callback is not None and not callable(scan_stats_callback):
            raise TypeError("scan_stats_callback must be callable")
        self._table, self._dataset, self._columns = table, dataset, columns
        self._callback = scan_stats_callback
        self._exact_size = (batch_size or 8192) if strict_batch_size else None
        self._projection = _pennon.Projection(
            columns, output_schema, with_row_id, with_row_address, blobs=blob_handling
        )
        if disable_scoring_autoprojection and columns is not None:
            self._projection = self._projection.without_distance()
        rows = None if filter is None else native_filter(filter, table)
        try:
            self._scan = _pennon.Scan(table, self._projection, rows, request)
        except SchemaMismatchError as error:
            if search is None:
                raise
            raise NotVectorsError(str(error)) from None

    def _narrowed(
        self,
        projection: _pennon.Projection,
        filter: _pennon.Filter | None = None,
        limit: int | None = None,
    ) -> "LanceScanner":
        other = copy.copy(self)
        other._projection, other._scan = projection, self._scan.narrowed(projection, filter, limit)
        return other

    def _only(self, names: list[str] | None) -> _pennon.Projection:
        return self._projection if names is None else self._projection.only(names)

    def _for_writing(self) -> "LanceScanner":
        """The same rows, with references that make a write copy their blobs."""
        return self._narrowed(self._projection.for_writing())

    @property
    def projected_schema(self) -> pa.Schema:
        """The schema of the result."""
        return self._scan.schema

    @property
    def dataset_schema(self) -> pa.Schema:
        return self._table.schema

    def to_table(self) -> pa.Table:
        if self._exact_size is None and self._callback is None:
            return self._scan.to_table()
        return pa.Table.from_batches(self._batches(_batching.apart), self.projected_schema)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in order, read only a little ahead of the caller."""
        return self._batches(_batching.widened)

    def _batches(self, crowded: _batching.Crowded) -> Iterator[pa.RecordBatch]:
        start, size, callback = self._scan.batches, self._exact_size, self._callback
        batches = start() if callback is None else measured(start, self._table, callback)
        return batches if size is None else _batching.exactly(batches, size, crowded)

    def scan_batches(self) -> Iterator[pyarrow.dataset.TaggedRecordBatch]:
        """Pairs of a batch and the fragment that all its rows are from."""
        schema, snapshot = self.projected_schema, copy.copy(self._dataset)
        snapshot._table = self._table
        for batch in self._narrowed(self._projection.with_row_address()).to_batches():
            for fragment, part in _batching.by_fragment(batch):
                part = part.select(schema.names)
                part = part if part.schema == schema else part.cast(schema)  # To views.
                yield pyarrow.dataset.TaggedRecordBatch(part, snapshot.get_fragment(fragment))

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(
            self.projected_schema, self._batches(_batching.refused)
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def to_pandas(self, *, blob_mode: str = "lazy", **options: Any) -> Any:
        """`options` are those of pyarrow's `Table.to_pandas`.

        `blob_mode` gives blob columns as "lazy" files, as "bytes" or as "descriptions".
        """
        if blob_mode not in ("lazy", "bytes", "descriptions"):
            raise ValueError(f"blob_mode must be lazy, bytes or descriptions, not {blob_mode!r}")
        if blob_mode == "bytes":
            return (
                self._narrowed(self._projection.with_blob_bytes()).to_table().to_pandas(**options)
            )
        lazy = [field.name for field in self.projected_schema if is_descriptor(field)]
        if blob_mode == "descriptions" or not lazy:
            return self.to_table().to_pandas(**options)
        columns = self._columns
        table = self._narrowed(self._projection.with_row_address()).to_table()
        addresses = table["_rowaddr"].combine_chunks()
        if addresses.null_count:
            raise InvalidInputError("the blobs of deleted rows need blob_mode='bytes'")
        frame = table.select(self.projected_schema.names).to_pandas(**options)
        for name in lazy:
            path = columns[name] if isinstance(columns, Mapping) and name in columns else name
            frame[name] = blob_files(self._table, path, addresses, "addresses")
        return frame

    def to_polars(self) -> Any:
        """A Polars lazy frame, which reads only the columns and rows that its query needs."""
        from pennon import _polars

        return _polars.lazy_frame(self)

    def _within(self, names: list[str] | None, filter: pc.Expression | None) -> "LanceScanner":
        """Exactly these columns of those of this scan's rows that pass `filter`."""
        if filter is None:
            return self._narrowed(self._only(names))
        if self._scan.is_filterable:
            return self._narrowed(self._only(names), native_filter(filter, self._table))
        afterwards: LanceScanner = pyarrow.dataset.Scanner.from_batches(
            self.to_reader(), columns=names, filter=filter
        )
        return afterwards

    def head(self, num_rows: int) -> pa.Table:
        at_least(0, num_rows=num_rows)
        return self._narrowed(self._projection, limit=num_rows).to_table()

    def take(self, indices: int | Iterable[int]) -> pa.Table:
        """The rows at these positions among those of the scan, in this order."""
        return self._scan.take(indices if isinstance(indices, Iterable) else [indices])

    def count_rows(self) -> int:
        return self._scan.count()

    def explain_plan(self, verbose: bool = False) -> str:
        """Which indices answer the filter, which are skipped and why, and what is left to read."""
        return self._scan.explain()

    def analyze_plan(self, count_rows: bool = False) -> str:
        """Runs the scan, or only counts its rows, and gives the plan with its time and reads."""
        return self._scan.analyze(count_rows)

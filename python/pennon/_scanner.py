"""Scans: a choice of columns and rows, to be read as a table, a stream or a count."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from pennon import _batching, _pennon
from pennon._arguments import at_least, refuse_others
from pennon._blobs import blob_files, is_descriptor

Columns = Sequence[str] | Mapping[str, str]
Filter: TypeAlias = str | pc.Expression


@dataclass(frozen=True)
class Request:
    """Which rows a scan reads, and in what batches."""

    limit: int | None = None
    offset: int | None = None
    batch_size: int | None = None
    batch_size_bytes: int | None = None
    fragments: list[int] | None = None
    use_stats: bool = True


class LanceScanner:
    """A scan of one version of a table, made by `LanceDataset.scanner`. It can be run again."""

    def __init__(
        self,
        table: _pennon.Table,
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
        output_schema: pa.Schema | None = None,
        blob_handling: str | None = None,
        **options: Any,
    ) -> None:
        refuse_others("scanner", options)
        at_least(0, limit=limit, offset=offset)
        at_least(1, batch_size=batch_size, batch_size_bytes=batch_size_bytes)
        ids = None if fragments is None else [getattr(f, "fragment_id", f) for f in fragments]
        self._table = table
        self._request = Request(limit, offset, batch_size, batch_size_bytes, ids, use_stats)
        self._exact_size = (batch_size or 8192) if strict_batch_size else None
        self._choice = columns, output_schema, with_row_id, with_row_address
        self._wants_bytes = blob_handling == "all_binary"
        self._projection = _pennon.Projection(*self._choice, blobs=blob_handling)
        self._sql, self._remainder = split_filter(filter, table)
        self._scan = _pennon.Scan(table, self._projection, self._sql, self._request)

    def _projected(self, projection: _pennon.Projection) -> "LanceScanner":
        other = copy.copy(self)
        other._projection = projection
        other._scan = _pennon.Scan(self._table, projection, self._sql, self._request)
        return other

    def _for_writing(self) -> "LanceScanner":
        """The same rows, with references that make a write copy their blobs."""
        if self._wants_bytes:
            return self
        columns, _, row_id, address = self._choice
        projection = _pennon.Projection(columns, None, row_id, address, blobs="_references")
        return self._projected(projection)

    @property
    def projected_schema(self) -> pa.Schema:
        """The schema of the result."""
        return self._scan.schema

    @property
    def dataset_schema(self) -> pa.Schema:
        return self._table.schema

    def to_table(self) -> pa.Table:
        if self._remainder is None and self._exact_size is None:
            return self._scan.to_table()
        return pa.Table.from_batches(self._batches(_batching.apart), self.projected_schema)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in order, read only a little ahead of the caller."""
        return self._batches(_batching.widened)

    def _batches(self, crowded: _batching.Crowded) -> Iterator[pa.RecordBatch]:
        batches = self._scan.batches() if self._remainder is None else self._filtered_by_pyarrow()
        size = self._exact_size
        return batches if size is None else _batching.exactly(batches, size, crowded)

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
            projection = _pennon.Projection(*self._choice, blobs="all_binary")
            return self._projected(projection).to_table().to_pandas(**options)
        lazy = [field.name for field in self.projected_schema if is_descriptor(field)]
        if blob_mode == "descriptions" or not lazy:
            return self.to_table().to_pandas(**options)
        columns, _, with_row_id, _ = self._choice
        table = self._projected(_pennon.Projection(columns, None, with_row_id, True)).to_table()
        addresses = table["_rowaddr"].combine_chunks()
        frame = table.select(self.projected_schema.names).to_pandas(**options)
        for name in lazy:
            path = columns[name] if isinstance(columns, Mapping) and name in columns else name
            frame[name] = blob_files(self._table, path, addresses, "addresses")
        return frame

    def to_polars(self) -> Any:
        """A Polars lazy frame, which reads only the columns and rows that its query needs."""
        from pennon import _polars

        return _polars.lazy_frame(self)

    def _takes_filters(self) -> bool:
        """Whether a filter on the table's rows is also one on this scan's."""
        is_window = self._request.limit is not None or self._request.offset
        return not (is_window or self._wants_bytes or isinstance(self._choice[0], Mapping))

    def _narrowed(
        self, names: list[str] | None, sql: str | None, limit: int | None = None
    ) -> "LanceScanner":
        """These columns of the first `limit` rows, perhaps without those that fail `sql`."""
        other, request = copy.copy(self), self._request
        if limit is not None and (request.limit is None or limit < request.limit):
            other._request = replace(request, limit=limit)
        if sql and other._takes_filters():
            other._sql = sql if self._sql is None else f"({self._sql}\n) AND {sql}"
        if names is None:
            return other._projected(self._projection)
        columns, views, _, _ = self._choice
        columns = {n: columns.get(n, n) for n in names} if isinstance(columns, Mapping) else names
        other._choice = columns, views and pa.schema(map(views.field, names)), False, False
        blobs = "all_binary" if self._wants_bytes else None
        return other._projected(_pennon.Projection(*other._choice, blobs=blobs))

    def _within(self, names: list[str] | None, filter: pc.Expression | None) -> "LanceScanner":
        """Exactly these columns of those of this scan's rows that pass `filter`."""
        if filter is not None and not self._takes_filters():
            afterwards: LanceScanner = pyarrow.dataset.Scanner.from_batches(
                self.to_reader(), columns=names, filter=filter
            )
            return afterwards
        sql, remainder = split_filter(filter, self._table)
        other = self._narrowed(names, sql)
        if remainder is not None:
            other._remainder = remainder if self._remainder is None else self._remainder & remainder
        return other

    def head(self, num_rows: int) -> pa.Table:
        at_least(0, num_rows=num_rows)
        batches = _window(self._batches(_batching.apart), 0, num_rows)
        return pa.Table.from_batches(batches, self.projected_schema)

    def count_rows(self) -> int:
        if self._remainder is None:
            return self._scan.count()
        return sum(map(len, self._addresses()))

    def _addresses(self) -> Iterator[pa.Array]:
        """Where the rows are that pass a filter which only pyarrow can evaluate in full."""
        from pennon import _expression

        request = self._request
        names = _expression.columns(self._remainder, self._table.schema)
        projection = _pennon.Projection([*dict.fromkeys([*names, "_rowaddr"])])
        unlimited = replace(request, limit=None, offset=None)
        batches = _pennon.Scan(self._table, projection, self._sql, unlimited).batches()
        found = (pa.table(batch).filter(self._remainder)["_rowaddr"] for batch in batches)
        chunks = (addresses.combine_chunks() for addresses in found)
        return _window(chunks, request.offset or 0, request.limit)

    def _filtered_by_pyarrow(self) -> Iterator[pa.RecordBatch]:
        for addresses in self._addresses():
            yield from self._table.take(addresses, "addresses", self._projection).to_batches()


def split_filter(
    filter: Filter | None, table: _pennon.Table
) -> tuple[str | None, pc.Expression | None]:
    """A filter as SQL, and the expression to apply afterwards if the SQL keeps too many rows."""
    if filter is None or isinstance(filter, str):
        return filter, None
    if not isinstance(filter, pc.Expression):
        raise TypeError(f"filter must be SQL or a pyarrow expression, not {type(filter).__name__}")
    from pennon import _expression

    sql, exact = _expression.translate(filter, table.schema)
    return sql, None if exact else filter


def _window(parts: Iterator[Any], skip: int, keep: int | None) -> Iterator[Any]:
    """Slices of arrays or batches that leave out `skip` rows and then hold at most `keep`."""
    while keep != 0 and (part := next(parts, None)) is not None:
        kept = part.slice(min(skip, len(part)), keep)
        skip = max(0, skip - len(part))
        keep = None if keep is None else keep - len(kept)
        if len(kept):
            yield kept

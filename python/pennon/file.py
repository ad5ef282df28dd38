"""Single Lance files, outside any table.

    with LanceFileWriter("trips.lance") as writer:
        writer.write_batch(table)
    LanceFileReader("trips.lance").take_rows([3, 7]).to_table()

A file written in a table's `data` folder can be committed there.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pennon import _batching, _blob_input, _input, _pennon
from pennon._arguments import Extras, Uri, at_least, locate, unsupported
from pennon._file_metadata import (
    LanceBufferDescriptor,
    LanceColumnMetadata,
    LanceColumnStatistics,
    LanceFileMetadata,
    LanceFileStatistics,
    LancePageMetadata,
    metadata_of,
    statistics_of,
)
from pennon._session import native_session

__all__ = [
    "LanceBufferDescriptor",
    "LanceColumnMetadata",
    "LanceColumnStatistics",
    "LanceFileMetadata",
    "LanceFileReader",
    "LanceFileSession",
    "LanceFileStatistics",
    "LanceFileWriter",
    "LancePageMetadata",
    "ListResult",
    "ReaderResults",
    "stable_version",
]

Options = Mapping[str, str] | None

_WRITER_EXTRAS = Extras(hints="data_cache_bytes keep_original_array max_page_bytes")


def stable_version() -> str:
    """The file version that is written by default."""
    return _pennon.stable_version()


def _options(given: Options, namespace_client: Any, table_id: list[str] | None) -> dict[str, str]:
    """The caller's storage options, under those that a namespace hands out for a table."""
    if namespace_client is None and table_id is None:
        return dict(given or {})
    if namespace_client is None or table_id is None:
        raise ValueError("give both namespace_client and table_id, or neither")
    return locate(None, given, namespace_client, table_id)[1]


class ReaderResults:
    """Rows of a file, which can be gone through once."""

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self.reader = reader

    def to_batches(self) -> pa.RecordBatchReader:
        return self.reader

    def to_table(self) -> pa.Table:
        return self.reader.read_all()


class LanceFileReader:
    """Reads the file at a path or URI: all its columns, or the `columns` named.

    Batches have `batch_size` rows, but for the last. `session` and `batch_readahead` are hints,
    and are unused.
    """

    def __init__(
        self,
        path: Uri,
        storage_options: Options = None,
        columns: Sequence[str] | None = None,
        *,
        namespace_client: Any = None,
        table_id: list[str] | None = None,
        session: object = None,
    ) -> None:
        native_session(session)
        options = _options(storage_options, namespace_client, table_id)
        self._native = _pennon.FileReader(os.fspath(path), options, columns)

    def read_all(self, *, batch_size: int = 1024, batch_readahead: int = 16) -> ReaderResults:
        return self.read_range(0, self.num_rows(), batch_size=batch_size)

    def read_range(
        self, start: int, num_rows: int, *, batch_size: int = 1024, batch_readahead: int = 16
    ) -> ReaderResults:
        """The file must have all these rows."""
        at_least(1, batch_size=batch_size)
        return self._results(self._native.read(start, num_rows, batch_size), batch_size)

    def take_rows(
        self, indices: Iterable[int], *, batch_size: int = 1024, batch_readahead: int = 16
    ) -> ReaderResults:
        """The rows at `indices`, which must ascend."""
        at_least(1, batch_size=batch_size)
        return self._results(self._native.take(indices).to_batches(), batch_size)

    def _results(self, batches: Iterable[pa.RecordBatch], size: int) -> ReaderResults:
        even = _batching.exactly(batches, size, _batching.apart)
        return ReaderResults(pa.RecordBatchReader.from_batches(self._native.projected_schema, even))

    def num_rows(self) -> int:
        return self._native.rows

    def metadata(self) -> LanceFileMetadata:
        """The schema and the layout of the whole file, whichever columns are read."""
        return metadata_of(self._native)

    def file_statistics(self) -> LanceFileStatistics:
        """The pages and bytes of each column that the file stores."""
        return statistics_of(self.metadata())

    def read_global_buffer(self, index: int) -> bytes:
        """What `LanceFileWriter.add_global_buffer` was given when it returned `index`."""
        return self._native.global_buffer(index)


class LanceFileWriter:
    """Writes one file, with `schema` or else with that of the first batch.

    The file appears, in place of any other, when the writer is closed; `size_bytes` is then its
    size. A `with` block that raises leaves nothing behind.
    """

    def __init__(
        self,
        path: Uri,
        schema: pa.Schema | None = None,
        *,
        version: str | None = None,
        storage_options: Options = None,
        namespace_client: Any = None,
        table_id: list[str] | None = None,
        **hints: Any,
    ) -> None:
        _WRITER_EXTRAS.check("LanceFileWriter", hints)
        options = _options(storage_options, namespace_client, table_id)
        schema = None if schema is None else _blob_input.for_values(schema)
        self._native = _pennon.FileWriter(os.fspath(path), options, schema, version)
        self._schema = schema
        self.closed = False
        self.size_bytes: int | None = None

    def write_batch(self, batch: Any) -> None:
        """Adds a batch, a table, or anything else that a write takes, as an append would."""
        source = _input.stream(batch, table=lambda: self._schema)
        self._native.write(source)
        self._schema = source[0] if self._schema is None else self._schema

    def add_schema_metadata(self, key: str, value: str) -> None:
        self._native.set_metadata(key, value)

    def add_global_buffer(self, data: bytes) -> int:
        """Keeps any bytes in the file, and returns their index, from 1."""
        return self._native.add_global_buffer(bytes(memoryview(data)))

    def close(self) -> int | None:
        """Completes the file, and returns its number of rows; `None` if it is closed already."""
        if self.closed:
            return None
        self.closed = True
        rows, self.size_bytes = self._native.finish()
        return rows

    def __enter__(self) -> LanceFileWriter:
        return self

    def __exit__(self, exc_type: object, exc_val: object, exc_tb: object) -> None:
        if exc_type is None:
            self.close()
        else:
            self.closed = True
            self._native.abandon()


@dataclass
class ListResult:
    """The folders and the files directly in a folder, by their paths below the session's base."""

    common_prefixes: list[str]
    objects: list[str]


_Paths = list[str]


class LanceFileSession:
    """The files below one path or URI. Other paths are relative to that, and cannot leave it."""

    def __init__(
        self,
        base_path: Uri,
        storage_options: Options = None,
        namespace_client: Any = None,
        table_id: _Paths | None = None,
        *,
        session: object = None,
    ) -> None:
        native_session(session)
        self._options = _options(storage_options, namespace_client, table_id)
        self._native = _pennon.FileFolder(os.fspath(base_path), self._options)

    def open_reader(self, path: str, columns: Sequence[str] | None = None) -> LanceFileReader:
        return LanceFileReader(self._native.locate(os.fspath(path)), self._options, columns)

    def open_writer(
        self,
        path: str,
        *,
        schema: pa.Schema | None = None,
        version: str | None = None,
        **hints: Any,
    ) -> LanceFileWriter:
        _WRITER_EXTRAS.check("open_writer", hints)
        uri = self._native.locate(os.fspath(path))
        return LanceFileWriter(uri, schema, version=version, storage_options=self._options)

    def contains(self, path: str) -> bool:
        """Whether there is a file at `path`."""
        return self._native.contains(path)

    def list(self, path: str | None = None) -> _Paths:
        """Every file below a folder, sorted."""
        return self._native.files(path or "")

    def list_with_delimiter(self, path: str | None = None) -> ListResult:
        return ListResult(*self._native.level(path or ""))

    def read_range(self, path: str, offset: int, length: int) -> bytes:
        return self._native.read(path, offset, length)

    def size(self, path: str) -> int:
        return self._native.size(path)

    def delete_file(self, path: str) -> None:
        """A file that is not there is an error."""
        self._native.delete(path)

    def upload_file(self, local_path: Uri, remote_path: str) -> None:
        self._native.upload(os.fspath(local_path), remote_path)

    def download_file(self, remote_path: str, local_path: Uri) -> None:
        self._native.download(remote_path, os.fspath(local_path))

    open_dedicated_blob_writer = unsupported("writers of blob files")
    open_managed_blob_writer = unsupported("writers of blob files")
    open_packed_blob_writer = unsupported("writers of blob files")

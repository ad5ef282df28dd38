"""The part of `LanceDataset` that reads blobs."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from pennon import _pennon
from pennon._arguments import Uri, at_least
from pennon.blob import BlobFile, _read

Rows = Iterable[int] | None
_SELECTORS = ("ids", "addresses", "indices")


class BlobReading:
    _table: _pennon.Table
    _external_prefixes: list[str] | None = None

    def _allow_external_blobs(self, prefixes: Iterable[Uri] | None) -> None:
        if isinstance(prefixes, str):
            raise TypeError("external_blob_prefixes must be a list of folders or URIs, not a str")
        if prefixes is not None:
            self._external_prefixes = [os.fspath(prefix) for prefix in prefixes]
            self._table = _pennon.allow_external_blobs(self._table, self._external_prefixes)

    def take_blobs(
        self,
        blob_column: str,
        ids: Rows = None,
        addresses: Rows = None,
        indices: Rows = None,
        *,
        buffer_size: int | None = None,
    ) -> list[Any]:
        """A `BlobFile` for each row, in the order asked for; `None` for a null blob.

        Give one of `ids`, `addresses` and `indices`. `blob_column` may be a path into structs. If
        it is within lists, each row gives a list of its blobs. `buffer_size` is the least that a
        short read fetches.
        """
        at_least(0, buffer_size=buffer_size)
        rows, by = _selection(ids, addresses, indices)
        return blob_files(self._table, blob_column, rows, by, buffer_size)

    def read_blobs(
        self,
        blob_column: str,
        ids: Rows = None,
        addresses: Rows = None,
        indices: Rows = None,
        *,
        io_buffer_size: int | None = None,
        preserve_order: bool | None = None,
    ) -> list[tuple[int, Any]]:
        """Like `take_blobs`, but gives each row's address and bytes, fetching neighbours together.

        The order is always kept. `io_buffer_size` and `preserve_order` are hints, and are unused.
        """
        rows, by = _selection(ids, addresses, indices)
        lists, found = _pennon.take_blobs(self._table, blob_column, rows, by, None)
        read = iter(_read([blob for _, blobs in found for blob in blobs]))
        if lists:
            return [(address, [next(read) for _ in blobs]) for address, blobs in found]
        return [(address, next(read)) for address, _ in found]

    def read_blob_ranges(
        self,
        blob_column: str,
        requests: Sequence[tuple[int, int, int]],
        *,
        selector: str,
        io_buffer_size: int | None = None,
        preserve_order: bool | None = None,
    ) -> list[tuple[int, int, bytes | None]]:
        """For each triple of a row, an offset and a length: its index, the address and the bytes.

        `selector` says what the rows are: "ids", "addresses" or "indices".
        """
        if selector not in _SELECTORS:
            raise ValueError(f"selector must be one of {_SELECTORS}, not {selector!r}")
        rows = [row for row, _, _ in requests]
        lists, found = _pennon.take_blobs(self._table, blob_column, rows, selector, None)
        if lists:
            raise ValueError(f"column {blob_column!r} has lists of blobs; use take_blobs")
        parts = [(offset, length) for _, offset, length in requests]
        read = _read([blob for _, (blob,) in found], parts)
        return [(index, address, read[index]) for index, (address, _) in enumerate(found)]


def blob_files(
    table: _pennon.Table, column: str, rows: Iterable[int], by: str, read_ahead: int | None = None
) -> list[Any]:
    lists, found = _pennon.take_blobs(table, column, rows, by, read_ahead)
    if lists:
        return [[blob and BlobFile(blob) for blob in blobs] for _, blobs in found]
    return [blob and BlobFile(blob) for _, (blob,) in found]


def is_descriptor(field: pa.Field) -> bool:
    return pa.types.is_struct(field.type) and b"lance-encoding:blob" in (field.metadata or {})


def _selection(*choices: Rows) -> tuple[Iterable[int], str]:
    given = [(rows, by) for rows, by in zip(choices, _SELECTORS, strict=True) if rows is not None]
    if len(given) != 1:
        raise ValueError("give exactly one of ids, indices and addresses")
    return given[0]

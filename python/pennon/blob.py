"""Blob columns: building their values, and reading them as files."""

from __future__ import annotations

import io
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pennon import _pennon
from pennon._arguments import at_least

__all__ = [
    "Blob",
    "BlobArray",
    "BlobFile",
    "BlobType",
    "blob_array",
    "blob_field",
    "read_blob_file_ranges",
    "read_blob_files",
]

_EXTENSION = "lance.blob.v2"
_STORAGE = pa.struct(
    {"data": pa.large_binary(), "uri": pa.string(), "position": pa.uint64(), "size": pa.uint64()}
)
_ALL = 2**64 - 1


@dataclass(frozen=True)
class Blob:
    """A value of a blob column: bytes, or the URI of a file, perhaps with a range of it."""

    data: bytes | None = None
    uri: str | None = None
    position: int | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        if (self.data is None) == (self.uri is None):
            raise ValueError("a Blob takes either data or a uri; a null blob is None")
        if self.uri == "":
            raise ValueError("a Blob's uri cannot be empty")
        if (self.position, self.size) != (None, None):
            if None in (self.uri, self.position, self.size):
                raise ValueError("a Blob's range needs a uri, and both position and size")
            at_least(0, position=self.position)
            at_least(1, size=self.size)

    @staticmethod
    def from_bytes(data: bytes | bytearray | memoryview) -> Blob:
        return Blob(bytes(data))

    @staticmethod
    def from_uri(uri: str, position: int | None = None, size: int | None = None) -> Blob:
        return Blob(None, uri, position, size)

    @staticmethod
    def empty() -> Blob:
        return Blob(b"")


# Not registered with pyarrow: the name can have only one class, and pylance may want it.
class BlobType(pa.ExtensionType):
    """The type of blobs to be written: `struct<data, uri, position, size>`."""

    def __init__(self, storage_type: pa.DataType = _STORAGE) -> None:
        super().__init__(storage_type, _EXTENSION)

    def __eq__(self, other: object) -> bool:
        return _is_blob_type(other) and self.storage_type == getattr(other, "storage_type", None)

    def __hash__(self) -> int:
        return hash(self.storage_type)

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> BlobType:
        return cls(storage_type)

    def __arrow_ext_class__(self) -> type[BlobArray]:
        return BlobArray


def _is_blob_type(data_type: object) -> bool:
    return getattr(data_type, "extension_name", None) == _EXTENSION


class BlobArray(pa.ExtensionArray):
    """What `blob_array` returns."""

    @classmethod
    def from_pylist(cls, values: Iterable[Any]) -> BlobArray:
        return blob_array(values)


def blob_array(values: Iterable[Any]) -> BlobArray:
    """An array of blobs from bytes, URIs, `Blob`s, binary files and `None`.

    A binary file is streamed from its position to its end when the array is written, so it may be
    larger than memory, and can be written once. A `BlobFile` is copied whole.
    """
    storage = _pennon.blob_batch([_native(value) for value in values]).column(0)
    array: BlobArray = pa.ExtensionArray.from_storage(BlobType(), storage)
    return array


def _native(value: Any) -> object:
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, str):
        value = Blob(uri=value)
    elif isinstance(value, dict):
        value = Blob(**value)
    if isinstance(value, BlobFile):
        return value._open()
    if hasattr(value, "read") and not isinstance(value, io.TextIOBase):
        return value
    if type(value).__name__ == "Blob":  # Ours or pylance's.
        return (value.uri, value.position, value.size) if value.uri else bytes(value.data)
    raise TypeError(
        f"a blob is bytes, a URI, a Blob, a binary file or None, not {type(value).__name__}"
    )


def blob_field(
    name: str,
    *,
    nullable: bool = True,
    inline_size_threshold: int | None = None,
    dedicated_size_threshold: int | None = None,
    pack_file_size_threshold: int | None = None,
) -> pa.Field:
    """A blob column. The thresholds are in bytes.

    Args:
        inline_size_threshold: The largest blob kept in the data file; by default 64 KiB.
        dedicated_size_threshold: Larger blobs get a file each; by default 4 MiB.
        pack_file_size_threshold: The size of a file shared by those between; by default 1 GiB.
    """
    metadata = {}
    for kind, least, size in [
        ("inline", 0, inline_size_threshold),
        ("dedicated", 1, dedicated_size_threshold),
        ("pack_file", 1, pack_file_size_threshold),
    ]:
        if size is None:
            continue
        argument = f"{kind}_size_threshold"
        if type(size) is not int:
            raise TypeError(f"{argument} must be an int, not {type(size).__name__}")
        if size > _ALL:
            raise OverflowError(f"{argument} must be below 2**64")
        at_least(least, **{argument: size})
        metadata["lance-encoding:blob-" + argument.replace("_", "-")] = str(size)
    return pa.field(name, BlobType(), nullable, metadata or None)


class BlobFile(io.BufferedIOBase):
    """A blob as a seekable binary file, from `LanceDataset.take_blobs`. It reads on demand."""

    def __init__(self, handle: _pennon.BlobHandle) -> None:
        self._handle = handle
        self._position = 0

    def _open(self) -> _pennon.BlobHandle:
        if self.closed:
            raise ValueError("I/O operation on a closed blob")
        return self._handle

    def __repr__(self) -> str:
        return f"<BlobFile {self._handle.summary()}>"

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def size(self) -> int:
        """The size in bytes. For a whole external file, this looks the file up."""
        return self._handle.size()

    def tell(self) -> int:
        self._open()
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence not in (io.SEEK_SET, io.SEEK_CUR, io.SEEK_END):
            raise ValueError(f"whence must be 0, 1 or 2, not {whence}")
        origins = (0, self.tell(), self.size() if whence == io.SEEK_END else 0)
        position = origins[whence] + operator.index(offset)
        if position < 0:
            raise _NegativeSeek(f"negative seek position {position}")
        self._position = position
        return position

    def read(self, size: int | None = -1, /) -> bytes:
        data = self._open().read(self._position, _ALL if size is None or size < 0 else size)
        self._position += len(data)
        return data

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(io.DEFAULT_BUFFER_SIZE if size < 0 else size)

    def readall(self) -> bytes:
        return self.read()

    def peek(self, size: int = 0, /) -> bytes:
        """Some of the next bytes, without moving. It makes `readline` quick."""
        return self._open().read(self._position, max(size, 1024))

    def read_range(self, offset: int, length: int) -> bytes:
        """Bytes that must lie within the blob. The position does not move."""
        return self.read_ranges([(offset, length)])[0]

    def read_ranges(self, ranges: Iterable[tuple[int, int]]) -> list[bytes]:
        """`read_range` for many pairs of offset and length, with neighbours fetched together."""
        return _pennon.read_blobs([(self._open(), (start, length)) for start, length in ranges])


class _NegativeSeek(ValueError, OSError):
    """`zipfile` expects the OSError of a real file, and others the ValueError of `BytesIO`."""


def _read(
    handles: Sequence[_pennon.BlobHandle | None], parts: Iterable[tuple[int, int]] | None = None
) -> list[bytes | None]:
    """The bytes of each blob, or a part of each; `None` for a null."""
    whole: Iterable[tuple[int, int] | None] = [None] * len(handles)
    requests = zip(handles, whole if parts is None else parts, strict=True)
    read = iter(_pennon.read_blobs([(blob, part) for blob, part in requests if blob is not None]))
    return [None if handle is None else next(read) for handle in handles]


def _handle_of(file: BlobFile | None) -> _pennon.BlobHandle | None:
    if file is not None and not isinstance(file, BlobFile):
        raise TypeError(f"expected a BlobFile or None, not {type(file).__name__}")
    return None if file is None else file._open()


def read_blob_files(
    blob_files: Iterable[BlobFile | None],
    *,
    io_buffer_size: int | None = None,
    io_parallelism: int | None = None,
    preserve_order: bool | None = None,
) -> list[tuple[int, bytes | None]]:
    """The index and the bytes of each file, in order. The options are hints, and are unused."""
    return list(enumerate(_read([_handle_of(file) for file in blob_files])))


def read_blob_file_ranges(
    requests: Sequence[tuple[BlobFile | None, int, int]],
    *,
    io_buffer_size: int | None = None,
    io_parallelism: int | None = None,
    preserve_order: bool | None = None,
) -> list[tuple[int, bytes | None]]:
    """Like `read_blob_files`, for triples of a file, an offset and a length."""
    handles = [_handle_of(file) for file, _, _ in requests]
    return list(enumerate(_read(handles, [(offset, length) for _, offset, length in requests])))

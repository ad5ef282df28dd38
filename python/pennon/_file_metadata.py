"""What a single Lance file says of itself."""

from dataclasses import dataclass

import pyarrow as pa

from pennon import _pennon


@dataclass(frozen=True)
class LanceBufferDescriptor:
    position: int
    size: int


@dataclass(frozen=True)
class LancePageMetadata:
    buffers: list[LanceBufferDescriptor]
    encoding: str
    """In words, which may change."""


@dataclass(frozen=True)
class LanceColumnMetadata:
    column_buffers: list[LanceBufferDescriptor]
    pages: list[LancePageMetadata]


@dataclass(frozen=True)
class LanceFileMetadata:
    """The version is the footer's, which is 0.3 for a file of 2.0."""

    schema: pa.Schema
    major_version: int
    minor_version: int
    num_rows: int
    num_data_bytes: int
    num_column_metadata_bytes: int
    num_global_buffer_bytes: int
    global_buffers: list[LanceBufferDescriptor]
    columns: list[LanceColumnMetadata]


@dataclass(frozen=True)
class LanceColumnStatistics:
    num_pages: int
    size_bytes: int


@dataclass(frozen=True)
class LanceFileStatistics:
    columns: list[LanceColumnStatistics]


def _buffers(places: list[tuple[int, int]]) -> list[LanceBufferDescriptor]:
    return [LanceBufferDescriptor(*place) for place in places]


def metadata_of(file: _pennon.FileReader) -> LanceFileMetadata:
    (major, minor), data_bytes, column_bytes, global_buffers, columns = file.layout()
    return LanceFileMetadata(
        schema=file.schema,
        major_version=major,
        minor_version=minor,
        num_rows=file.rows,
        num_data_bytes=data_bytes,
        num_column_metadata_bytes=column_bytes,
        num_global_buffer_bytes=sum(size for _, size in global_buffers),
        global_buffers=_buffers(global_buffers),
        columns=[
            LanceColumnMetadata(
                _buffers(own), [LancePageMetadata(_buffers(b), e) for b, e in pages]
            )
            for own, pages in columns
        ],
    )


def statistics_of(metadata: LanceFileMetadata) -> LanceFileStatistics:
    def of(pages: list[LancePageMetadata]) -> LanceColumnStatistics:
        return LanceColumnStatistics(len(pages), sum(b.size for p in pages for b in p.buffers))

    return LanceFileStatistics([of(column.pages) for column in metadata.columns])

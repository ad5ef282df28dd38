"""The values that calls on indices take and give."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pennon._arguments import unsupported


@dataclass
class IndexConfig:
    """A kind of index and its parameters, to be given as `index_type`."""

    index_type: str
    parameters: dict[str, Any]


@dataclass
class IndexFile:
    path: str
    size_bytes: int


@dataclass
class Index:
    """A segment that a worker has built, and that is not committed yet. It can be pickled."""

    uuid: str
    name: str
    fields: list[int]
    dataset_version: int
    fragment_ids: set[int]
    index_version: int
    created_at: datetime | None = None
    base_id: int | None = None
    files: list[IndexFile] | None = None
    index_details: tuple[str, bytes] | None = None
    covering_fields: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class IndexSegmentDescription:
    uuid: str
    fragment_ids: set[int]
    index_version: int
    dataset_version_at_last_update: int
    created_at: datetime | None
    size_bytes: int | None
    base_id: int | None
    covering_fields: list[int]


@dataclass(frozen=True)
class IndexDescription:
    name: str
    index_type: str
    type_url: str
    fields: list[int]
    field_names: list[str]
    num_rows_indexed: int
    total_size_bytes: int | None
    details: dict[str, Any]
    segments: list[IndexSegmentDescription]


class IndicesBuilder:
    """Only its name, which lance-ray imports."""

    __init__ = unsupported("IndicesBuilder (see create_index_uncommitted)")

"""What is known of a fragment without reading it. It pickles, and its JSON is pylance's."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import pyarrow as pa

from pennon import _pennon
from pennon._arguments import Extras
from pennon.errors import InvalidInputError

if TYPE_CHECKING:
    from pennon._reading import Reading

Encoded = TypeVar("Encoded", bound="_Encoded")

_FRAGMENT = Extras(unbuilt="clustering_id", overlays=[])
_DELETION_FILE = Extras(unbuilt="path")


class _Path(str):
    """Ray calls it, as it was once a method."""

    def __call__(self) -> str:
        return str(self)


@dataclass
class DataFile:
    """One Lance file of a fragment. `fields` are ids, in step with `column_indices`."""

    path: str
    """Relative to the table's `data` folder."""
    fields: list[int]
    column_indices: list[int] = field(default_factory=list)
    file_major_version: int = 0
    file_minor_version: int = 0
    file_size_bytes: int | None = None
    base_id: int | None = None
    file_metadata_size_bytes: int | None = None

    def __post_init__(self) -> None:
        self.path, self.column_indices = _Path(self.path), self.column_indices or []

    def field_ids(self) -> list[int]:
        return self.fields

    @classmethod
    def create(cls, dataset: Reading, path: str, *, base_id: int | None = None) -> DataFile:
        """Describes a file in the table's `data` folder, whose columns the table has by name."""
        found = _pennon.Fragments(dataset._table).of_file(path, base_id)
        return FragmentMetadata.from_json(found).files[0]


@dataclass
class DeletionFile:
    """Names the file that lists all of a fragment's deleted rows."""

    read_version: int
    id: int
    file_type: Literal["array", "bitmap"]
    num_deleted_rows: int
    base_id: int | None = None
    inline: bytes | None = field(default=None, repr=False)

    def path(self, fragment_id: int, base_uri: str | None = None) -> str | None:
        """`None` if the manifest itself holds the rows."""
        suffix = "bin" if self.file_type == "bitmap" else "arrow"
        path = f"_deletions/{fragment_id}-{self.read_version}-{self.id}.{suffix}"
        if self.inline is not None:
            return None
        return path if base_uri is None else f"{base_uri.rstrip('/')}/{path}"

    def asdict(self) -> dict[str, Any]:
        return asdict(self) | {"path": None, "inline": self.inline and list(self.inline)}

    def json(self) -> str:
        return json.dumps(self.asdict())

    @classmethod
    def from_json(cls, json: str) -> DeletionFile:
        return cls._of(_loaded(json))

    @classmethod
    def _of(cls, data: Mapping[str, Any]) -> DeletionFile:
        data = dict(data)
        _DELETION_FILE.check("DeletionFile", {"path": data.pop("path", None)})
        inline = data.pop("inline", None)
        return cls(**data, inline=inline and bytes(inline))


@dataclass
class _Encoded:
    _data: dict[str, Any] = field(repr=False)

    def asdict(self) -> dict[str, Any]:
        return self._data

    def json(self) -> str:
        return json.dumps(self._data)

    @classmethod
    def from_json(cls: type[Encoded], json: str) -> Encoded:
        return cls(_loaded(json))


class RowIdMeta(_Encoded):
    """A fragment's stable row ids. `RowIdSequence` makes and reads them."""


class RowDatasetVersionMeta(_Encoded):
    """A version for each row of a fragment. A commit works them out for itself."""


class RowIdSequence:
    """The ids that the first rows of a new fragment had before they moved there."""

    def __init__(self, row_ids: Iterable[int]) -> None:
        self._meta = RowIdMeta.from_json(_pennon.Fragments.encode_row_ids(row_ids))
        if len(set(self)) != len(self):
            raise InvalidInputError("a sequence cannot have one row id twice")

    @classmethod
    def from_inline_metadata(cls, metadata: RowIdMeta) -> RowIdSequence:
        return cls(_pennon.Fragments.decode_row_ids(metadata.json()))

    def to_inline_metadata(self) -> RowIdMeta:
        return self._meta

    def to_pyarrow(self) -> pa.UInt64Array:
        return pa.array(_pennon.Fragments.decode_row_ids(self._meta.json()), pa.uint64())

    def __iter__(self) -> Iterator[int]:
        return iter(_pennon.Fragments.decode_row_ids(self._meta.json()))

    def __len__(self) -> int:
        return len(self.to_pyarrow())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RowIdSequence) and self._meta == other._meta


_PARTS: dict[str, Any] = {
    "deletion_file": DeletionFile._of,
    "row_id_meta": RowIdMeta,
    "created_at_version_meta": RowDatasetVersionMeta,
    "last_updated_at_version_meta": RowDatasetVersionMeta,
}


@dataclass
class FragmentMetadata:
    """A fragment's files and counts. The commit gives a new one its id."""

    id: int
    files: list[DataFile]
    physical_rows: int
    deletion_file: DeletionFile | None = None
    row_id_meta: RowIdMeta | None = None
    created_at_version_meta: RowDatasetVersionMeta | None = None
    last_updated_at_version_meta: RowDatasetVersionMeta | None = None
    overlays: list[Any] = field(default_factory=list)
    clustering_id: int | None = None
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def num_deletions(self) -> int:
        return self.deletion_file.num_deleted_rows if self.deletion_file else 0

    @property
    def num_rows(self) -> int:
        return self.physical_rows - self.num_deletions

    def data_files(self) -> list[DataFile]:
        return self.files

    def to_json(self) -> dict[str, Any]:
        """A dict for `json.dumps`, which `from_json` reads back."""
        data = {own.name: getattr(self, own.name) for own in fields(self)}
        _FRAGMENT.check(
            "FragmentMetadata", {key: data[key] for key in ("overlays", "clustering_id")}
        )
        data["files"] = [file_as_json(file) for file in self.files]
        return data | {name: data[name] and data[name].asdict() for name in _PARTS}

    @classmethod
    def from_json(cls, json_data: str | Mapping[str, Any]) -> FragmentMetadata:
        data = dict(_loaded(json_data) if isinstance(json_data, str) else json_data)
        try:
            data["files"] = [DataFile(**file) for file in data["files"]]
            data |= {name: make(data[name]) for name, make in _PARTS.items() if data.get(name)}
            return cls(**data)
        except (KeyError, TypeError) as error:
            raise InvalidInputError(f"this is not from a fragment's to_json: {error}") from None


def file_as_json(file: DataFile) -> dict[str, Any]:
    return vars(file) | {"path": str(file.path)}


def _loaded(text: str) -> Any:
    """For methods whose argument has the module's name."""
    return json.loads(text)

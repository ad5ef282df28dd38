"""Fragments: the parts of a table that workers can read, or write, each by itself."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pennon import _input, _pennon
from pennon._arguments import Uri, locate
from pennon._filters import Filter
from pennon._scanner import Columns, LanceScanner
from pennon._target import table_at
from pennon._write import Settings
from pennon.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from pennon._reading import Reading

__all__ = ["DataFile", "FragmentMetadata", "LanceFragment", "write_fragments"]


@dataclass(frozen=True)
class DataFile:
    path: str
    """Relative to the table's `data` folder."""


@dataclass
class FragmentMetadata:
    """What is known of a fragment without reading it. It pickles, and converts to JSON."""

    id: int
    files: list[DataFile]
    physical_rows: int
    num_deletions: int = 0
    # What a commit needs of a newly written fragment.
    _uncommitted: bytes | None = field(default=None, repr=False, compare=False)

    @classmethod
    def _of(cls, row: _pennon.FragmentRow, uncommitted: bytes | None = None) -> FragmentMetadata:
        id, physical_rows, deleted, paths = row
        return cls(id, [DataFile(path) for path in paths], physical_rows, deleted, uncommitted)

    @property
    def num_rows(self) -> int:
        return self.physical_rows - self.num_deletions

    def data_files(self) -> list[DataFile]:
        return self.files

    def to_json(self) -> dict[str, Any]:
        """A dict for `json.dumps`, which `from_json` reads back."""
        return {
            "id": self.id,
            "files": [{"path": file.path} for file in self.files],
            "physical_rows": self.physical_rows,
            "num_deletions": self.num_deletions,
            "uncommitted": base64.b64encode(self._uncommitted or b"").decode(),
        }

    @classmethod
    def from_json(cls, json_data: str | Mapping[str, Any]) -> FragmentMetadata:
        data = json.loads(json_data) if isinstance(json_data, str) else json_data
        try:
            paths = [file["path"] for file in data["files"]]
            row = data["id"], data["physical_rows"], data["num_deletions"], paths
            return cls._of(row, base64.b64decode(data["uncommitted"]) or None)
        except KeyError as key:
            raise InvalidInputError(f"this is not from Pennon's to_json: it lacks {key}") from None


class LanceFragment:
    """One fragment of one version of a table. It pickles, to be read in another process."""

    _dataset: Reading
    metadata: FragmentMetadata

    def __init__(self, dataset: Reading, fragment_id: int) -> None:
        found = dataset.get_fragment(fragment_id)
        if found is None:
            raise NotFoundError(f"the table has no fragment {fragment_id}")
        vars(self).update(vars(found))

    @classmethod
    def _of(cls, dataset: Reading, row: _pennon.FragmentRow) -> LanceFragment:
        fragment = cls.__new__(cls)
        fragment._dataset, fragment.metadata = dataset, FragmentMetadata._of(row)
        return fragment

    def __repr__(self) -> str:
        return f"LanceFragment(id={self.fragment_id}, rows={self.metadata.num_rows})"

    @property
    def fragment_id(self) -> int:
        return self.metadata.id

    @property
    def physical_rows(self) -> int:
        """The rows stored, deleted ones included."""
        return self.metadata.physical_rows

    @property
    def num_deletions(self) -> int:
        return self.metadata.num_deletions

    @property
    def schema(self) -> pa.Schema:
        return self._dataset.schema

    def data_files(self) -> list[DataFile]:
        return self.metadata.files

    def scanner(self, **options: Any) -> LanceScanner:
        """Like `LanceDataset.scanner`, within this fragment."""
        return self._dataset.scanner(fragments=[self], **options)

    def to_table(
        self,
        columns: Columns | None = None,
        filter: Filter | None = None,
        limit: int | None = None,
        offset: int | None = None,
        **options: Any,
    ) -> pa.Table:
        return self._dataset.to_table(columns, filter, limit, offset, fragments=[self], **options)

    def to_batches(self, **options: Any) -> Iterator[pa.RecordBatch]:
        return self.scanner(**options).to_batches()

    def to_pandas(self, *arguments: Any, **options: Any) -> Any:
        return self._dataset.to_pandas(*arguments, fragments=[self], **options)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scanner().__arrow_c_stream__(requested_schema)

    def head(self, num_rows: int, **options: Any) -> pa.Table:
        return self.to_table(limit=num_rows, **options)

    def count_rows(self, filter: Filter | None = None) -> int:
        return self.scanner(filter=filter).count_rows()

    def take(self, indices: Iterable[int], columns: Columns | None = None) -> pa.Table:
        """The rows at these positions among the fragment's rows that are not deleted."""
        projection = _pennon.Projection(columns, nested=True)
        return self._dataset._table.take_within(self.fragment_id, indices, projection)

    @staticmethod
    def create(
        dataset_uri: Uri | Reading | None,
        data: Any,
        fragment_id: int | None = None,
        schema: pa.Schema | None = None,
        **options: Any,
    ) -> FragmentMetadata:
        """Like `write_fragments`, for exactly one. The commit gives it its id."""
        unbounded = 2**32 - 1
        options.update(max_rows_per_file=unbounded, max_bytes_per_file=unbounded << 31)
        fragments = write_fragments(data, dataset_uri, schema, **options)
        if len(fragments) != 1:
            raise InvalidInputError(f"a fragment holds from 1 to {unbounded} rows")
        fragments[0].id = fragment_id or 0
        return fragments[0]


def write_fragments(
    data: Any,
    dataset_uri: Uri | Reading | None = None,
    schema: pa.Schema | None = None,
    *,
    mode: str = "append",
    storage_options: Mapping[str, str] | None = None,
    namespace_client: Any = None,
    table_id: list[str] | None = None,
    **options: Any,
) -> list[FragmentMetadata]:
    """Writes data files and commits nothing: a worker's half of a write.

    The arguments are those of `write_dataset`. The result goes to `LanceDataset.commit`, inside
    `LanceOperation.Append`, or `LanceOperation.Overwrite` if `mode` is not "append".
    """
    settings = Settings.of("write_fragments", options)
    uri, storage = locate(dataset_uri, storage_options, namespace_client, table_id, "append")
    source = _input.stream(data, schema, table_at(uri, storage, mode))
    written = _pennon.write_fragments(uri, source, settings.native(mode, storage))
    return [FragmentMetadata._of(row, encoded) for row, encoded in written]

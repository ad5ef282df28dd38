"""Fragments: the parts of a table that workers can read, or write, each by itself."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pennon import _input, _new_columns, _pennon, _progress
from pennon._arguments import Extras, Uri, locate, unsupported
from pennon._filters import Filter, native_filter
from pennon._metadata import (
    DataFile,
    DeletionFile,
    FragmentMetadata,
    RowDatasetVersionMeta,
    RowIdMeta,
    RowIdSequence,
)
from pennon._operation_json import transaction_of
from pennon._progress import RowProgress
from pennon._scanner import Columns, LanceScanner
from pennon._target import table_at
from pennon._write import Settings
from pennon.errors import InvalidInputError, NotFoundError
from pennon.schema import LanceSchema

if TYPE_CHECKING:
    from pennon._reading import Reading

__all__ = [
    "DEFAULT_MAX_BYTES_PER_FILE",
    "DataFile",
    "DeletionFile",
    "FragmentAddColumnsCleanup",
    "FragmentMetadata",
    "FragmentSession",
    "LanceFragment",
    "RowDatasetVersionMeta",
    "RowIdMeta",
    "RowIdSequence",
    "write_fragments",
]

DEFAULT_MAX_BYTES_PER_FILE = 90 << 30

_UPDATE = Extras(
    hints="batch_size external_memory_pool_bytes max_hash_bytes max_hash_rows strategy",
    unbuilt="max_temp_directory_bytes",
)


@dataclass(frozen=True)
class FragmentSession:
    """Takes the same columns of one fragment again and again."""

    _fragment: LanceFragment
    _projection: _pennon.Projection

    def take(self, indices: Iterable[int]) -> pa.Table:
        table = self._fragment._dataset._table
        return table.take_within(self._fragment.fragment_id, indices, self._projection)


@dataclass(frozen=True)
class FragmentAddColumnsCleanup:
    """Removes the new files of `merge_columns`, once it is certain that they were not committed."""

    _dataset: Reading
    _files: FragmentMetadata

    def cleanup(self) -> None:
        uri, storage = locate(self._dataset, None)
        files = json.dumps([self._files.to_json()])
        _pennon.discard_fragments(uri, files, Settings().native("append", storage))


class LanceFragment:
    """One fragment of one version of a table. It pickles, to be used in another process.

    Its changes write files and commit nothing. What they return goes into a `LanceOperation`.
    """

    _dataset: Reading
    fragment_id: int
    physical_rows: int
    """The rows stored, deleted ones included."""
    num_deletions: int

    def __init__(self, dataset: Reading, fragment_id: int) -> None:
        found = dataset.get_fragment(fragment_id)
        if found is None:
            raise NotFoundError(f"the table has no fragment {fragment_id}")
        vars(self).update(vars(found))

    @classmethod
    def _of(cls, dataset: Reading, row: _pennon.FragmentRow) -> LanceFragment:
        fragment = cls.__new__(cls)
        fragment._dataset = dataset
        fragment.fragment_id, fragment.physical_rows, fragment.num_deletions, _ = row
        return fragment

    def __repr__(self) -> str:
        rows = self.physical_rows - self.num_deletions
        return f"LanceFragment(id={self.fragment_id}, rows={rows})"

    @property
    def _ds(self) -> Reading:
        """Hugging Face's loader asks for it by this name."""
        return self._dataset

    @property
    def _native(self) -> _pennon.Fragments:
        return _pennon.Fragments(self._dataset._table)

    @cached_property
    def metadata(self) -> FragmentMetadata:
        return FragmentMetadata.from_json(self._native.metadata(self.fragment_id))

    @property
    def schema(self) -> pa.Schema:
        return self._dataset.schema

    def data_files(self) -> list[DataFile]:
        return self.metadata.files

    def deletion_file(self) -> str | None:
        """Its path within the table."""
        file = self.metadata.deletion_file
        return None if file is None else file.path(self.fragment_id)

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

    def open_session(
        self, columns: Columns | None = None, with_row_address: bool | None = None
    ) -> FragmentSession:
        addresses = bool(with_row_address)
        return FragmentSession(
            self, _pennon.Projection(columns, None, False, addresses, nested=True)
        )

    def validate(self) -> None:
        """Reads all of it, and checks every checksum."""
        self._native.validate(self.fragment_id)

    def delete(self, predicate: Filter) -> FragmentMetadata | None:
        """The fragment without the rows that pass, for a `Delete`; `None` if it has none left."""
        rows = native_filter(predicate, self._dataset._table, changes=True)
        return _remaining(self._native.delete(self.fragment_id, rows))

    def delete_rows(self, offsets: Iterable[int]) -> FragmentMetadata | None:
        """Like `delete`, by offsets among the rows stored."""
        return _remaining(self._native.delete_rows(self.fragment_id, offsets))

    def merge_columns(
        self,
        value_func: Any,
        columns: Sequence[str] | None = None,
        batch_size: int | None = None,
        reader_schema: pa.Schema | None = None,
        return_cleanup: bool = False,
        *,
        blob_handling: str | None = None,
        progress: RowProgress | None = None,
    ) -> tuple[Any, ...]:
        """Like `LanceDataset.add_columns`. It gives the fragment and the schema for a `Merge`."""
        given = value_func, columns, reader_schema, batch_size, blob_handling
        with _new_columns.addition(self._dataset._table, self.fragment_id, *given) as addition:
            fragment, schema = self._add(addition, progress)
        if not return_cleanup:
            return fragment, schema
        old = {file.path for file in self.data_files()}
        new = FragmentMetadata(0, [file for file in fragment.files if file.path not in old], 0)
        return fragment, schema, FragmentAddColumnsCleanup(self._dataset, new)

    def merge(
        self,
        data_obj: Any,
        left_on: str,
        right_on: str | None = None,
        schema: pa.Schema | None = None,
    ) -> tuple[FragmentMetadata, LanceSchema]:
        """Like `LanceDataset.merge`, with the result of `merge_columns`."""
        return self._add(_new_columns.joined(data_obj, left_on, right_on, schema), None)

    def _add(
        self, addition: _new_columns.Addition, progress: RowProgress | None
    ) -> tuple[FragmentMetadata, LanceSchema]:
        added = _progress.of_rows(
            progress, lambda: self._native.add_columns(self.fragment_id, addition)
        )
        fragment, schema = json.loads(added)
        return FragmentMetadata.from_json(fragment), LanceSchema(schema)

    def update_columns(
        self,
        data_obj: Any,
        left_on: str = "_rowid",
        right_on: str | None = None,
        schema: pa.Schema | None = None,
        *,
        with_offsets: bool = False,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Gives columns new values in the rows whose key `data_obj` has. The others keep theirs.

        It gives the fragment and the ids of the fields for an `Update`, and if asked those rows.
        """
        _UPDATE.check("update_columns", options)
        return self._update(data_obj, schema, (left_on, right_on or left_on), with_offsets)

    def update_columns_from_stream(
        self,
        data_obj: Any,
        schema: pa.Schema | None = None,
        *,
        with_offsets: bool = False,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Like `update_columns`, where `data_obj` has every live row once, with its `_rowaddr`."""
        _UPDATE.check("update_columns_from_stream", options)
        return self._update(data_obj, schema, None, with_offsets)

    def _update(
        self, data: Any, schema: pa.Schema | None, keys: tuple[str, str] | None, with_offsets: bool
    ) -> tuple[Any, ...]:
        source = _input.stream(data, schema, lambda: self._dataset._table.schema, partial=True)
        done = json.loads(self._native.update_columns(self.fragment_id, source, keys))
        result = FragmentMetadata.from_json(done["fragment"]), done["fields_modified"]
        return (*result, bytes(done["offsets"])) if with_offsets else result

    write_overlay = unsupported("overlay files")

    @staticmethod
    def create_from_file(filename: str, dataset: Reading, fragment_id: int) -> FragmentMetadata:
        """A new fragment of one Lance file in the table's `data` folder."""
        found = FragmentMetadata.from_json(
            _pennon.Fragments(dataset._table).of_file(filename, None)
        )
        found.id = fragment_id
        return found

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
        fragments: list[FragmentMetadata] = write_fragments(data, dataset_uri, schema, **options)
        if len(fragments) != 1:
            raise InvalidInputError(f"a fragment holds from 1 to {unbounded} rows")
        fragments[0].id = fragment_id or 0
        return fragments[0]


def _remaining(text: str) -> FragmentMetadata | None:
    return None if text == "null" else FragmentMetadata.from_json(text)


def write_fragments(
    data: Any,
    dataset_uri: Uri | Reading | None = None,
    schema: pa.Schema | None = None,
    *,
    return_transaction: bool = False,
    mode: str = "append",
    storage_options: Mapping[str, str] | None = None,
    namespace_client: Any = None,
    table_id: list[str] | None = None,
    **options: Any,
) -> Any:
    """Writes data files and commits nothing: a worker's half of a write.

    The arguments are those of `write_dataset`. The result goes to `LanceDataset.commit`, inside
    `LanceOperation.Append`, or `LanceOperation.Overwrite` if `mode` is not "append". With
    `return_transaction` it is a `Transaction` of that operation.
    """
    settings = Settings.of("write_fragments", options)
    uri, storage = locate(dataset_uri, storage_options, namespace_client, table_id, "append")
    source = _input.stream(data, schema, table_at(uri, storage, mode))
    if not return_transaction and (settings.properties or settings.config):
        raise ValueError("write_fragments commits nothing; give the commit's options to commit")
    write = _pennon.write_uncommitted if return_transaction else _pennon.write_fragments
    written = settings.run(write, uri, source, settings.native(mode, storage))
    if return_transaction:
        return transaction_of(written)
    return [FragmentMetadata.from_json(fragment) for fragment in json.loads(written)]

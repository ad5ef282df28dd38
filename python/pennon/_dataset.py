"""`LanceDataset`, and the calls that make one: opening, writing and committing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pennon import _display, _input, _models, _pennon
from pennon._arguments import Extras, Uri, locate, unsupported
from pennon._blobs import BlobReading
from pennon._changing import Changing
from pennon._committing import Committing
from pennon._history import History, reference
from pennon._indexing import Indexing
from pennon._searching import Searching
from pennon._session import Session, native_session
from pennon._target import table_at
from pennon._write import Settings

if TYPE_CHECKING:
    from pennon.file import LanceFileSession

_OPEN = Extras(
    hints="block_size index_cache_size index_cache_size_bytes metadata_cache_size "
    "metadata_cache_size_bytes read_params",
    unbuilt="base_store_params commit_lock serialized_manifest storage_options_provider",
    namespace_client_managed_versioning=False,
)


class LanceDataset(Changing, Committing, Indexing, Searching, History, BlobReading):
    """One version of a Lance table. `pennon.dataset` opens one, and `write_dataset` returns one.

    A change made through it moves it to the new version; other writers' changes do not. Threads
    can share it, it survives `fork`, and it pickles as its location and version.
    """

    def __init__(
        self,
        uri: Uri | None = None,
        version: int | str | None = None,
        *,
        asof: datetime | str | None = None,
        storage_options: Mapping[str, str] | None = None,
        default_scan_options: Mapping[str, Any] | None = None,
        namespace_client: Any = None,
        table_id: list[str] | None = None,
        external_blob_prefixes: Iterable[Uri] | None = None,
        session: Session | None = None,
        **options: Any,
    ) -> None:
        _OPEN.check("dataset", options)
        location, self._storage_options = locate(uri, storage_options, namespace_client, table_id)
        self._table = _pennon.Table(
            location, reference(version, asof), self._storage_options, native_session(session)
        )
        self._scan_defaults = dict(default_scan_options or {})
        self._allow_external_blobs(external_blob_prefixes)

    @classmethod
    def _of(
        cls, table: _pennon.Table, storage_options: dict[str, str], uri: object
    ) -> LanceDataset:
        """The result of a write to `uri`. If that is a dataset, its blob prefixes carry over."""
        dataset: LanceDataset = cls.__new__(cls)
        dataset._table, dataset._storage_options = table, storage_options
        dataset._scan_defaults = {}
        dataset._allow_external_blobs(getattr(uri, "_external_prefixes", None))
        return dataset

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.uri, self.version, self._storage_options, self._scan_defaults
        return _reopen, arguments, self._external_prefixes

    def __setstate__(self, external_prefixes: list[str]) -> None:
        self._allow_external_blobs(external_prefixes)

    def __repr__(self) -> str:
        return _display.as_text(self._table)

    def _repr_html_(self) -> str | None:
        return _display.as_html(self._table)

    @property
    def uri(self) -> str:
        return self._table.uri

    @property
    def data_storage_version(self) -> str:
        """The version of the file format that new data files get, such as "2.2"."""
        return self._table.file_version

    @property
    def has_stable_row_ids(self) -> bool:
        return self._table.has_stable_row_ids

    def session(self) -> Session:
        """Its caches. Give them to another open as `session=`."""
        return Session._of(self._table.session())

    @property
    def initial_storage_options(self) -> dict[str, str] | None:
        return dict(self._storage_options) or None

    def latest_storage_options(self) -> dict[str, str] | None:
        return self.initial_storage_options

    def new_file_session(self) -> LanceFileSession:
        """For the files in its folder."""
        from pennon.file import LanceFileSession

        return LanceFileSession(self.uri, self._storage_options)

    from_pydantic_model = staticmethod(_models.from_pydantic_model)
    add_bases = unsupported("writing to several base paths")
    initialize_mem_wal = mem_wal_index_details = mem_wal_writer = unsupported("MemWAL")
    migrate_manifest_paths_v2 = unsupported("renaming a table's manifests")
    all_files = tracked_files = unsupported("listing a table's files")
    centroids = get_ivf_model = unsupported("reading an index's centroids")
    explain_expire_versions = unsupported("the plan of an expiry (see expire_versions)")
    merge_index_metadata = unsupported("merge_index_metadata (see merge_existing_index_segments)")
    index_statistics = unsupported("the deprecated index_statistics (see stats.index_stats)")
    remap_row_addrs = unsupported("remapping row addresses (see enable_stable_row_ids)")


def _reopen(
    uri: str, version: int, storage_options: dict[str, str], scan_defaults: dict[str, Any]
) -> LanceDataset:
    return LanceDataset(
        uri, version, storage_options=storage_options, default_scan_options=scan_defaults
    )


def write_dataset(
    data_obj: Any,
    uri: Uri | LanceDataset | None = None,
    schema: pa.Schema | None = None,
    mode: str = "create",
    *,
    storage_options: Mapping[str, str] | None = None,
    namespace_client: Any = None,
    table_id: list[str] | None = None,
    **options: Any,
) -> LanceDataset:
    """Writes rows as one new version, in bounded memory, and returns that version.

    Args:
        data_obj: A pyarrow table, batch, reader, dataset or scanner; a pandas or Polars frame; a
            DuckDB result; a Hugging Face dataset; a dict of columns; a list or an iterator of
            dicts or of batches; or anything with `__arrow_c_stream__`.
        uri: Where the table is, unless `namespace_client` and `table_id` say so.
        schema: The schema to convert the data to.
        mode: What to do if the table exists: fail ("create"), "append" or "overwrite".
        max_rows_per_file, max_bytes_per_file: When to begin another fragment.
        data_storage_version: "2.0", "2.1" or "2.2", the default for a new table.
        enable_stable_row_ids: Gives a new table row ids that survive updates and compaction.
        favour_size: Smaller files, which are slower to write and to read.
        allow_external_blob_outside_bases: Lets a blob be a URI anywhere.
        external_blob_mode: "ingest" copies in the files that blobs' URIs name.
        commit_message, transaction_properties: Kept for `read_transaction`.
        auto_cleanup_options: The `interval` and `older_than_seconds` of a new table's cleanups.
        progress: A `FragmentWriteProgress`, told as each fragment is begun and completed.
        storage_options: Settings and credentials for an object store.
        session: Holds the caches of the dataset that is returned.
    """
    settings = Settings.of("write_dataset", options)
    # Bad input must not declare a table in a namespace, which an append never does.
    source = None if mode.lower() == "append" else _input.stream(data_obj, schema)
    location, storage = locate(uri, storage_options, namespace_client, table_id, mode)
    source = source or _input.stream(data_obj, schema, table_at(location, storage, mode))
    table = settings.run(_pennon.write, location, source, settings.native(mode, storage))
    return LanceDataset._of(table, storage, uri)

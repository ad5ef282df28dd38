"""The part of `LanceDataset` that makes, lists and drops indices."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

from pennon import _pennon
from pennon._arguments import Extras, at_least, raising
from pennon._index_json import segment_as_json, segment_of, time_of
from pennon._reading import Reading
from pennon._scanner import LanceScanner
from pennon._text import text_options
from pennon._vectors import VectorOptions, vector_options
from pennon.errors import (
    AlreadyExistsError,
    ColumnNotFoundError,
    IndexArgumentError,
    IndexExistsError,
    IndexNotFoundError,
    InvalidInputError,
    NotFoundError,
    SchemaMismatchError,
)
from pennon.indices import Index, IndexConfig, IndexDescription, IndexSegmentDescription
from pennon.progress import IndexProgress

Callback = Callable[[IndexProgress], object]
Dataset = TypeVar("Dataset", bound="Indexing")

_OPTIONS = Extras(unbuilt="format_version index_uuid", document_granularity="row")
_PREWARM = Extras(hints="index_segments with_position")
# For each kind that has any, what pylance calls the attributes of `Build`.
_PARAMETERS = {
    "BTREE": {"zone_size": "zone_rows"},
    "BLOOMFILTER": {"number_of_items": "zone_rows", "probability": "false_positive_rate"},
    "ZONEMAP": {"rows_per_zone": "zone_rows"},
}
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MILLISECOND = timedelta(milliseconds=1)


@dataclass
class Build:
    column: str
    kind: str
    name: str | None
    replace: bool
    empty: bool
    progress: Callable[[str, int, int], None] | None
    memory_bytes: int | None
    vector: VectorOptions | None
    text: str | None
    zone_rows: int | None = None
    false_positive_rate: float | None = None


def _is_of_vectors(index_type: str | IndexConfig) -> bool:
    kind = index_type if isinstance(index_type, str) else index_type.index_type
    return kind.upper().startswith(("IVF", "VECTOR"))


def _reporter(callback: Callback) -> Callable[[str, int, int], None]:
    def report(stage: str, done: int, rows: int) -> None:
        callback(IndexProgress("progress" if done else "start", stage, done, rows, "rows"))
        if done == rows:
            callback(IndexProgress("complete", stage, done, rows, "rows"))

    return report


class Indexing(Reading):
    @contextmanager
    def _building(
        self,
        call: str,
        column: str | Sequence[str],
        index_type: str | IndexConfig,
        name: str | None,
        replace: bool,
        *,
        train: bool = True,
        progress_callback: Callback | None = None,
        memory_limit: float | None = None,
        **options: Any,
    ) -> Iterator[Build]:
        columns = [column] if isinstance(column, str) else list(column)
        if len(columns) != 1:
            raise IndexArgumentError(f"an index is of one column, not of {columns}")
        kind, given = (
            (index_type, {})
            if isinstance(index_type, str)
            else (index_type.index_type, index_type.parameters)
        )
        text = None
        if kind.upper() in ("INVERTED", "FTS"):
            options = given | options
            memory_limit = options.pop("memory_limit", memory_limit)
            with raising(IndexArgumentError, TypeError):
                text, given, options = text_options(call, options), {}, {}
        known = _PARAMETERS.get(kind.upper().replace("_", ""), {})
        given = given | {key: options.pop(key) for key in known if key in options}
        if unknown := given.keys() - known:
            raise IndexArgumentError(f"{kind} has the parameters {list(known)}, not {unknown}")
        at_least(0, memory_limit=memory_limit, **given)
        vector = None
        with raising(IndexArgumentError, TypeError):
            if _is_of_vectors(kind):
                vector = vector_options(call, options)
            else:
                _OPTIONS.check(call, options)
        with (
            raising(ColumnNotFoundError, InvalidInputError),
            raising(IndexArgumentError, SchemaMismatchError),
        ):
            if text is None:
                LanceScanner(self._table, columns=columns)
            else:
                LanceScanner(self._table, full_text_query={"query": "", "columns": columns})
        progress = None if progress_callback is None else _reporter(progress_callback)
        memory = None if memory_limit is None else int(memory_limit * 2**20)
        parameters = {known[key]: value for key, value in given.items()}
        with (
            raising(IndexExistsError, AlreadyExistsError),
            raising(IndexArgumentError, SchemaMismatchError),
        ):
            shared = columns[0], kind, name, replace, not train, progress, memory
            yield Build(*shared, vector, text, **parameters)

    def create_scalar_index(
        self,
        column: str,
        index_type: str | IndexConfig,
        name: str | None = None,
        *,
        replace: bool = True,
        fragment_ids: None = None,
        **options: Any,
    ) -> None:
        """Indexes a column or a nested field. Filters, merges and searches use it unasked.

        Args:
            index_type: BTREE, BITMAP, LABEL_LIST, NGRAM, BLOOMFILTER or ZONEMAP; or INVERTED, for
                a search of text, with the options of `tokenize`.
            with_position: Lets an INVERTED index find phrases.
            name: By default the column's, followed by `_idx`.
            replace: Whether it takes the place of an index of that name.
            train: With `False` it covers no rows until `optimize.optimize_indices`.
            progress_callback: Is given each `IndexProgress`. What it raises stops the build.
            memory_limit: The MiB of a partition of text, or that are sorted before the temporary
                folder is used; 256.
        """
        if fragment_ids is not None:
            raise ValueError("to index some fragments, call create_index_uncommitted")
        if _is_of_vectors(index_type):
            raise IndexArgumentError("for an index of vectors, call create_index")
        call = "create_scalar_index"
        with self._building(call, column, index_type, name, replace, **options) as build:
            self._move(lambda table: _pennon.Indices(table).create(build))

    def create_index(
        self: Dataset,
        column: str | Sequence[str],
        index_type: str | None = None,
        name: str | None = None,
        metric: str | None = None,
        replace: bool = False,
        num_partitions: int | None = None,
        ivf_centroids: Any = None,
        pq_codebook: Any = None,
        num_sub_vectors: int | None = None,
        *,
        fragment_ids: None = None,
        **options: Any,
    ) -> Dataset:
        """Indexes a column of vectors, for `nearest=`. Pennon chooses whatever is not given.

        Args:
            index_type: IVF_RQ, IVF_SQ, IVF_PQ or IVF_FLAT; or with graphs, as in IVF_HNSW_SQ.
            metric: l2, cosine, dot, or for vectors of bytes hamming.
            num_partitions, target_partition_size: How many partitions, or the rows in each.
            ivf_centroids, pq_codebook: Arrays to use in place of training.
            num_sub_vectors, num_bits: The size of the codes.
            m, ef_construction, max_level: The shape of the graphs.
            seed: The same seed, arguments and rows give the same index.

        The other arguments are those of `create_scalar_index`.
        """
        kind = "VECTOR" if index_type is None else index_type
        if fragment_ids is not None:
            raise ValueError("to index some fragments, call create_index_uncommitted")
        if not _is_of_vectors(kind):
            raise IndexArgumentError(f"{kind} is no kind of vector index; see create_scalar_index")
        options.update(metric=metric, num_partitions=num_partitions, ivf_centroids=ivf_centroids)
        options.update(pq_codebook=pq_codebook, num_sub_vectors=num_sub_vectors)
        with self._building("create_index", column, kind, name, replace, **options) as build:
            self._move(lambda table: _pennon.Indices(table).create(build))
        return self

    def create_index_uncommitted(
        self,
        column: str,
        index_type: str | IndexConfig,
        name: str | None = None,
        *,
        replace: bool = False,
        fragment_ids: Iterable[int] | None = None,
        **options: Any,
    ) -> Index:
        """Builds a segment of some fragments, for `commit_existing_index_segments`.

        The other arguments are those of `create_scalar_index` or `create_index`.
        """
        call, ids = "create_index_uncommitted", None if fragment_ids is None else list(fragment_ids)
        with self._building(call, column, index_type, name, replace, **options) as build:
            return _segment(_pennon.Indices(self._table).build_segment(build, ids))

    def merge_existing_index_segments(self, segments: Iterable[Index]) -> Index:
        """One uncommitted segment in place of several."""
        return _segment(_pennon.Indices(self._table).merge_segments(_as_json(segments)))

    def commit_existing_index_segments(
        self: Dataset, index_name: str, column: str, segments: Iterable[Index]
    ) -> Dataset:
        """Makes `segments` part of an index, in place of those of its own that they overlap."""
        parts = _as_json(segments)
        with raising(IndexExistsError, AlreadyExistsError):
            self._move(lambda at: _pennon.Indices(at).commit_segments(index_name, column, parts))
        return self

    def drop_index(self, name: str) -> None:
        """Its files stay until `cleanup_old_versions`."""
        with raising(IndexNotFoundError, NotFoundError):
            self._move(lambda table: _pennon.Indices(table).drop(name))

    def prewarm_index(self, name: str, **options: Any) -> None:
        """Reads all of an index into the session, as far as its budget goes."""
        _PREWARM.check("prewarm_index", options)
        with raising(IndexNotFoundError, NotFoundError):
            _pennon.Indices(self._table).prewarm(name)

    def _indices(self) -> list[dict[str, Any]]:
        return list(json.loads(_pennon.Indices(self._table).describe()))

    @property
    def has_index(self) -> bool:
        return bool(self._indices())

    def list_indices(self) -> list[dict[str, Any]]:
        """A dict for each segment of each index."""
        return [
            {
                "name": index["name"],
                "type": index["type_name"],
                "uuid": segment["uuid"],
                "fields": index["columns"],
                "version": segment["table_version"],
                "fragment_ids": set(segment["fragment_ids"]),
                "base_id": segment["base_id"],
            }
            for index in self._indices()
            for segment in index["segments"]
        ]

    def describe_indices(self) -> list[IndexDescription]:
        """Each index, with its segments. No file of theirs is read."""
        return [_description(index) for index in self._indices()]


def _description(index: dict[str, Any]) -> IndexDescription:
    segments = [
        IndexSegmentDescription(
            segment["uuid"],
            set(segment["fragment_ids"]),
            segment["format_version"],
            segment["table_version"],
            time_of(segment["created_at"]),
            sum(size for _, size in segment["files"]) or None,
            segment["base_id"],
            segment["covering_field_ids"],
        )
        for segment in index["segments"]
    ]
    first = index["segments"][0]
    return IndexDescription(
        index["name"],
        index["type_name"],
        first["type_url"],
        first["field_ids"],
        index["columns"],
        index["indexed_rows"],
        index["bytes"] or None,
        index["text"] or {},
        segments,
    )


def _segment(text: str) -> Index:
    return segment_of(json.loads(text))


def _as_json(segments: Iterable[Index]) -> str:
    return json.dumps([segment_as_json(segment) for segment in segments])

"""What a writer does after a write, so that lookups and searches stay quick however many follow."""

from __future__ import annotations

import itertools
import time
from datetime import timedelta

import pyarrow as pa
from feast.feature_view import FeatureView

import pennon
from pennon.feast._online import documents
from pennon.feast._online.rows import KEY

# Neighbouring fragments below a size are joined once there are so many. In tiers, a row is written
# again only a few times as the table grows.
_TIERS = [(4_096, 8), (65_536, 16), (1_000_000, 24)]
_MOST_DELETED = 0.3
# Rows that no index covers are read by every search. The index of keys is never left behind.
_MOST_UNINDEXED = 2_048


def compact(dataset: pennon.LanceDataset) -> None:
    fragments = dataset.get_fragments()
    sizes = {f.fragment_id: f.physical_rows - f.num_deletions for f in fragments}
    chosen = {f.fragment_id for f in fragments if f.num_deletions > _MOST_DELETED * f.physical_rows}
    for limit, enough in _TIERS:
        is_small = {number: rows < limit for number, rows in sizes.items()}
        for small, neighbours in itertools.groupby(sizes, is_small.get):
            if small and len(run := list(neighbours)) >= enough:
                chosen.update(run)
    if chosen:
        dataset.optimize.compact_files(excluded_fragment_ids=list(sizes.keys() - chosen))


def index(dataset: pennon.LanceDataset, view: FeatureView, text: bool) -> None:
    """Builds the indices that `view` calls for, and updates those that have fallen behind."""
    built = {found.name: found for found in dataset.describe_indices()}
    rows, key_index = dataset.count_rows(), f"{KEY}_idx"
    behind = [
        name
        for name, found in built.items()
        if rows - found.num_rows_indexed > (0 if name == key_index else _MOST_UNINDEXED)
    ]
    if behind:
        dataset.optimize.optimize_indices(index_names=behind)
    if key_index not in built:
        dataset.create_scalar_index(KEY, "BTREE", name=key_index)
    vector, schema = documents.vector_field(view), dataset.schema
    if vector and vector.name in schema.names:
        metric, kind = documents.metric(vector.vector_search_metric), schema.field(vector.name).type
        name = f"{vector.name}_{metric}"
        is_vector = pa.types.is_fixed_size_list(kind) and pa.types.is_floating(kind.value_type)
        if name not in built and is_vector:
            for other in (n for n, found in built.items() if found.field_names == [vector.name]):
                dataset.drop_index(other)
            dataset.create_index(vector.name, name=name, metric=metric)
    for column in documents.text_columns(view, schema) if vector or text else []:
        if f"{column}_words" not in built:
            dataset.create_scalar_index(column, "INVERTED", f"{column}_words", with_position=True)


def clean(dataset: pennon.LanceDataset, seconds: float) -> None:
    """Removes the versions that were replaced more than `seconds` ago."""
    since = time.time() - seconds
    recent = sum(version["timestamp"].timestamp() > since for version in dataset.versions())
    dataset.cleanup_old_versions(
        timedelta(seconds=seconds), recent + 1, error_if_tagged_old_versions=False
    )

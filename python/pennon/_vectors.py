"""The arguments of vector searches and vector indices."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pennon._arguments import Extras, at_least

_SEARCH = Extras(
    hints="approx_mode quantized_refine_factor query_parallelism rq_graph_scoring search_effort "
    "warp_imputation_rank",
    unbuilt="refine_column refine_metric refine_q",
)
_BUILD = Extras(
    hints="accelerator filter_nan index_cache_size kmeans_redos max_iters prefetch_distance "
    "sample_rate shuffle_partition_batches shuffle_partition_concurrency skip_transpose "
    "streaming_coreset_rate streaming_refine_passes streaming_sample_rate",
    unbuilt="index_uuid ivf_centroids_file precomputed_partition_dataset rabitq_model "
    "storage_options",
    index_file_version="V3",
)


def _as_arrow(vectors: Any) -> pa.Array:
    """Numbers, or lists of them, from numpy, PyTorch, pyarrow or plain lists."""
    if isinstance(vectors, pa.Array):
        return getattr(vectors, "storage", vectors)
    if isinstance(vectors, pa.ChunkedArray):
        return _as_arrow(vectors.combine_chunks())
    if isinstance(vectors, pa.ExtensionScalar):
        return _as_arrow(vectors.value)
    if isinstance(vectors, pa.ListScalar) and vectors.is_valid:
        return _as_arrow(vectors.values)
    if not hasattr(vectors, "__array_interface__"):
        return pa.array(vectors.tolist() if hasattr(vectors, "tolist") else vectors)
    if vectors.ndim < 2:
        return pa.array(vectors)
    lists = _as_arrow(vectors.reshape(-1, *vectors.shape[2:]))
    return pa.FixedSizeListArray.from_arrays(lists, vectors.shape[1])


@dataclass
class Nearest:
    """The keys of `nearest=`, and what a scanner's other arguments add to them."""

    column: str
    q: Any
    prefilter: bool
    indexed_only: bool
    k: int | None = None
    metric: str | None = None
    recall: float | None = None
    distance_range: tuple[float | None, float | None] | None = None
    use_index: bool | None = None
    nprobes: int | None = None
    minimum_nprobes: int | None = None
    maximum_nprobes: int | None = None
    refine_factor: int | None = None
    ef: int | None = None


_KEYS = Nearest.__annotations__.keys() - {"prefilter", "indexed_only"}
_COUNTS = frozenset(["k", "nprobes", "minimum_nprobes", "maximum_nprobes", "refine_factor", "ef"])


def search_of(given: Mapping[str, Any], prefilter: bool, indexed_only: bool) -> Nearest:
    if not hasattr(given, "items") or "column" not in given or "q" not in given:
        raise TypeError('nearest must be a dict with at least the keys "column" and "q"')
    own = {}
    for key, value in given.items():
        if key not in _KEYS:
            _SEARCH.check("nearest", {key: value})
            continue
        if key in _COUNTS and value is not None and value < 1:
            at_least(1, **{key: value})
        own[key] = value
    q = own["q"]
    # Going through pyarrow would be a tenth of a quick search.
    is_usual = type(q).__name__ == "ndarray" and q.ndim == 1 and q.dtype.str == "<f4"
    own["q"] = q.tobytes() if is_usual else _as_arrow(q)
    if own.get("distance_range") is not None:
        own["distance_range"] = tuple(own["distance_range"])
    return Nearest(prefilter=prefilter, indexed_only=indexed_only, **own)


@dataclass
class VectorOptions:
    """The arguments of `create_index` that no scalar index has."""

    metric: str | None = None
    num_partitions: int | None = None
    target_partition_size: int | None = None
    ivf_centroids: Any = None
    num_sub_vectors: int | None = None
    num_bits: int | None = None
    pq_codebook: Any = None
    m: int | None = None
    ef_construction: int | None = None
    max_level: int | None = None
    seed: int = 0


def _floats(lists: pa.Array) -> pa.Array:
    return _floats(lists.flatten()) if lists.type.num_fields else lists.cast("float32", safe=False)


def vector_options(call: str, options: dict[str, Any]) -> VectorOptions:
    given = {key: options.pop(key, None) for key in VectorOptions.__annotations__}
    _BUILD.check(call, options)
    at_least(0, **{key: value for key, value in given.items() if isinstance(value, int)})
    own = VectorOptions(**{key: value for key, value in given.items() if value is not None})
    if own.ivf_centroids is not None:
        centroids = _as_arrow(own.ivf_centroids)
        own.ivf_centroids = _floats(centroids)
        if own.num_partitions is None and centroids.type.num_fields:
            own.num_partitions = len(centroids)
    if own.pq_codebook is not None:
        codebook = _as_arrow(own.pq_codebook)
        own.pq_codebook = _floats(codebook)
        if codebook.type.num_fields and codebook.type.value_type.num_fields:
            if own.num_sub_vectors not in (None, len(codebook)):
                raise ValueError(f"the codebook is for {len(codebook)} sub-vectors")
            own.num_sub_vectors = len(codebook)
    return own

"""Vectors, the answers that numpy gives for them, and a table with each kind of vector index."""

import numpy as np
import pyarrow as pa

KINDS = ["IVF_FLAT", "IVF_SQ", "IVF_PQ", "IVF_RQ", "IVF_HNSW_SQ"]
METRICS = ["l2", "cosine", "dot"]


def points(count, width, seed, clusters=20):
    """Loose clusters, the same for every seed, of vectors whose lengths differ."""
    centres = np.random.default_rng(width).normal(size=(clusters, width))
    rng = np.random.default_rng(seed)
    around = centres[rng.integers(0, clusters, count)] + rng.normal(size=(count, width))
    return (around * rng.uniform(0.7, 1.4, (count, 1))).astype(np.float32)


def column(values, mask=None):
    mask = None if mask is None else pa.array(mask)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1], mask=mask)


def table(values, start=0):
    return pa.table({"id": np.arange(start, start + len(values)), "vector": column(values)})


def distances(values, q, metric):
    """NaN for a vector that has none."""
    if metric == "hamming":
        return np.unpackbits(values ^ np.asarray(q, np.uint8), axis=1).sum(axis=1).astype(float)
    values, q = np.asarray(values, np.float64), np.asarray(q, np.float64)
    with np.errstate(all="ignore"):
        if metric == "l2":
            found = ((values - q) ** 2).sum(axis=1)
        elif metric == "dot":
            found = 1 - values @ q
        else:
            found = 1 - values @ q / np.linalg.norm(values, axis=1) / np.linalg.norm(q)
    return np.where(np.isfinite(values).all(axis=1), found, np.nan)


def search(ds, q, k=10, name="vector", scan=None, **settings):
    nearest = {"column": name, "q": q, "k": k, **settings}
    return ds.to_table(columns=["id", "_distance"], nearest=nearest, **(scan or {}))


def assert_nearest(found, ids, true, k, note=None):
    """`true` has the distance of each of `ids`. Among rows as near as each other, any will do."""
    own, due = found["id"].to_pylist(), np.sort(true[~np.isnan(true)])[:k]
    of_id = dict(zip(np.asarray(ids).tolist(), true, strict=True))
    assert len(set(own)) == len(own) == len(due), note
    np.testing.assert_allclose([of_id[id] for id in own], due, 2e-5, 2e-5, err_msg=str(note))
    return due


def assert_exact(found, ids, true, k, note=None):
    """The same, and the distances are the true ones."""
    due = assert_nearest(found, ids, true, k, note)
    np.testing.assert_allclose(found["_distance"], due, 2e-5, 2e-5, err_msg=str(note))


def recall(ds, values, queries, metric, k=10, among=None, **settings):
    """Of a table whose ids are positions in `values`. Every distance must be the true one."""
    hits = 0
    for q in queries:
        true, found = distances(values, q, metric), search(ds, q, k, **settings)
        own = true[found["id"].to_numpy()]
        if type(ds).__module__.startswith("pennon"):
            np.testing.assert_allclose(found["_distance"], own, rtol=1e-4, atol=1e-4)
        assert len(own) == k and (among is None or among[found["id"].to_numpy()].all())
        hits += (own <= np.sort(true if among is None else true[among])[k - 1]).sum()
    return hits / k / len(queries)


# A column for each kind: its width and type, and the arguments of its index.
COLUMNS = {
    "whole": (12, np.float64, "IVF_FLAT", "cosine", {}),
    "bits": (12, np.uint8, "IVF_FLAT", "hamming", {}),
    "sq": (20, np.float32, "IVF_SQ", "dot", {}),
    "pq": (12, np.float32, "IVF_PQ", "l2", {"num_sub_vectors": 4}),
    "pq4": (16, np.float32, "IVF_PQ", "cosine", {"num_sub_vectors": 16, "num_bits": 4}),
    "rq": (72, np.float32, "IVF_RQ", "cosine", {}),
    "hnsw": (16, np.float32, "IVF_HNSW_SQ", "l2", {"m": 8, "ef_construction": 40}),
}
EXHAUSTIVE = {"nprobes": 1000, "refine_factor": 30}


def rows(ids, seed=0):
    ids, columns = np.asarray(ids, np.int64), {}
    for name, (width, type, *_) in COLUMNS.items():
        values = points(len(ids), width, [seed, ids[0], width])
        if type == np.uint8:
            values = np.packbits(points(len(ids), 8 * width, [seed, ids[0]]) > 0, axis=1)
        columns[name] = column(values.astype(type), mask=(ids + seed) % 97 == width)
    return pa.table({"id": ids, "other": ids % 10, **columns})


def create_indices(ds, names=COLUMNS):
    for name in names:
        _, _, kind, metric, options = COLUMNS[name]
        ds.create_index(name, kind, metric=metric, num_partitions=5, **options)


def assert_searches_equal_numpy(ours, theirs=None, names=COLUMNS):
    """With and without a filter, for a new vector and for one of the table's newest rows."""
    stored, asked = ours.to_table(), rows([1], 99)
    for name in names:
        own = stored.filter(stored[name].is_valid())
        width, _, _, metric, _ = COLUMNS[name]
        values = own[name].combine_chunks().flatten().to_numpy().reshape(-1, width)
        for q, filter in ((asked[name][0].values.to_numpy(), None), (values[-1], "other < 6")):
            among = own["other"].to_numpy() < (6 if filter else 10)
            true, ids = distances(values[among], q, metric), own["id"].to_numpy()[among]
            scan = {"filter": filter, "prefilter": True}
            assert_exact(search(ours, q, 10, name, scan, **EXHAUSTIVE), ids, true, 10, name)
            if theirs is not None:
                found = search(theirs, q, 10, name, scan, metric=metric, **EXHAUSTIVE)
                assert_nearest(found, ids, true, 10, f"pylance: {name}")


def used(ds, name):
    nearest = {"column": name, "q": rows([1], 99)[name][0].values.to_numpy(), "k": 1}
    return "ANNSubIndex" in ds.scanner(["id", "_distance"], nearest=nearest).explain_plan()

"""`nearest=`: what it returns, for every type and metric, with an index and without."""

from array import array

import duckdb
import lance
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from lance.arrow import BFloat16Type
from vector_cases import METRICS, assert_exact, column, distances, points, search, table

import pennon

ROWS, WIDTH = 30_000, 40
VALUES, QUERIES = points(ROWS, WIDTH, 1), points(5, WIDTH, 2)
IDS, Q = np.arange(ROWS), QUERIES[0]
LIVE = IDS % 7 != 3
ALL = {"nprobes": 1000, "refine_factor": 10}


@pytest.fixture(scope="module", params=["no index", "half indexed", "indexed"])
def ds(request, tmp_path_factory):
    rows = table(VALUES).append_column("group", [IDS % 100])
    first = ROWS // 2 if request.param == "half indexed" else ROWS
    ds = pennon.write_dataset(rows[:first], tmp_path_factory.mktemp("t"), max_rows_per_file=7000)
    if request.param != "no index":
        ds.create_index("vector", "IVF_RQ")
    ds.insert(rows[first:])
    ds.delete("id % 7 = 3")
    return ds


def ranked(q, among=LIVE):
    return IDS[among][np.argsort(distances(VALUES[among], q, "l2"))].tolist()


def bfloat16(values):
    halves = (values.view(np.uint32) >> 16).astype(np.uint16)
    items = pa.Array.from_buffers(pa.binary(2), values.size, [None, pa.py_buffer(halves)])
    lists = pa.FixedSizeListArray.from_arrays(BFloat16Type().wrap_array(items), values.shape[1])
    return lists, (halves.astype(np.uint32) << 16).view(np.float32)


@pytest.mark.parametrize("version", ["2.0", "2.2"])
@pytest.mark.parametrize("type", ["float16", "bfloat16", "float32", "float64", "int8", "uint8"])
def test_an_exact_search_of_each_type_and_metric(type, version, tmp_path):
    if type == "bfloat16":
        lists, values = bfloat16(VALUES)
    else:
        values = (VALUES * 9).astype(int).astype(type) if "int" in type else VALUES.astype(type)
        lists = column(values)
    options = {"max_rows_per_file": 11_000, "data_storage_version": version}
    ds = pennon.write_dataset(pa.table({"id": IDS, "vector": lists}), tmp_path, **options)
    for metric in METRICS:
        assert_exact(search(ds, Q, 50, metric=metric), IDS, distances(values, Q, metric), 50)
    usual = "hamming" if type == "uint8" else "l2"
    assert_exact(search(ds, lists[5], 50), IDS, distances(values, values[5], usual), 50)


def test_limits_offsets_and_batches(ds):
    order, nearest = ranked(Q), {"column": "vector", "q": Q, **ALL}

    def ids(k=None, **scan):
        return ds.to_table(["id"], nearest=nearest | {"k": k}, **scan)["id"].to_pylist()

    assert ids() == order[:10]
    assert ids(limit=25) == order[:25]
    assert ids(limit=4, offset=30) == order[30:34]
    assert ids(20, limit=50, offset=15) == order[15:20]
    assert ids(20, offset=20) == ids(limit=0) == []
    assert ds.head(3, nearest=nearest)["id"].to_pylist() == order[:3]
    assert ds.scanner(nearest=nearest).head(30)["id"].to_pylist() == order[:10]
    assert ds.count_rows(nearest=nearest) == 10
    assert_exact(search(ds, Q, 10**12), IDS[LIVE], distances(VALUES[LIVE], Q, "l2"), ROWS)
    batches = list(ds.to_batches(nearest=nearest | {"k": 250}, batch_size=100))
    assert [len(batch) for batch in batches] == [100, 100, 50]
    found = pa.Table.from_batches(batches)
    assert found["id"].to_pylist() == order[:250]
    assert found["vector"].combine_chunks() == column(VALUES[order[:250]])


def test_a_batch_of_queries(ds):
    found = search(ds, QUERIES, 6, scan={"limit": 3, "offset": 1}, **ALL)
    assert found.schema.names == ["query_index", "id", "_distance"]
    assert found["query_index"].to_pylist() == np.repeat(range(5), 3).tolist()
    assert found["id"].to_pylist() == [id for q in QUERIES for id in ranked(q)[1:4]]

    def bytes_read(q):
        ds.io_stats_incremental()
        search(ds, q, use_index=False)
        return ds.io_stats_incremental().read_bytes

    assert bytes_read(QUERIES) < 1.2 * bytes_read(Q)


@pytest.mark.parametrize("below", [0, 1, 3, 10, 90])
def test_a_filter_leaves_the_nearest_of_those_that_match(ds, below):
    order = ranked(Q, LIVE & (below > IDS % 100))[:20]
    for filter in (f"`group` < {below}", pc.field("group") < below):
        assert search(ds, Q, 20, scan={"filter": filter}, **ALL)["id"].to_pylist() == order
        assert len(search(ds, Q, 20, scan={"filter": filter}, nprobes=1)) == len(order)
    after = search(ds, Q, 20, scan={"filter": filter, "prefilter": False}, **ALL)
    assert after["id"].to_pylist() == [id for id in ranked(Q)[:20] if id % 100 < below]


def test_fragments_and_rows_outside_the_index(ds):
    second = ds.get_fragments()[1]
    order = ranked(Q, LIVE & (IDS // 7000 == 1))[:10]
    assert search(ds, Q, scan={"fragments": [second, second]}, **ALL)["id"].to_pylist() == order
    assert search(second, Q, **ALL)["id"].to_pylist() == order
    covered = sum(index.num_rows_indexed for index in ds.describe_indices())
    order = ranked(Q, LIVE & (np.cumsum(LIVE) <= covered))[:10]
    assert search(ds, Q, scan={"fast_search": True}, **ALL)["id"].to_pylist() == order


@pytest.mark.parametrize(
    "first, last", [(None, 4), (3, None), (40, 45), (700, None), (20_000, None)]
)
def test_a_range_of_distances(ds, first, last):
    every = search(ds, Q, ROWS)
    ends = [None if at is None else every["_distance"][at].as_py() for at in (first, last)]
    due = every["id"].to_pylist()[first:last][:10]
    assert search(ds, Q, distance_range=ends, nprobes=1000)["id"].to_pylist() == due
    assert len(search(ds, Q, distance_range=ends)) >= len(due) - 1


@pytest.mark.parametrize(
    "scan",
    [
        {},
        {"columns": ["group"], "with_row_id": True, "with_row_address": True},
        {"columns": ["_distance", "id"]},
        {"columns": ["id"], "disable_scoring_autoprojection": True},
        {"columns": {"twice": "_distance * 2", "id": "id"}},
    ],
)
@pytest.mark.parametrize("q", [Q, QUERIES[:2]], ids=["one", "batch"])
def test_the_columns_are_those_of_pylance(ds, scan, q):
    nearest = {"column": "vector", "q": q, "k": 4, **ALL}
    ours, theirs = (own.to_table(nearest=nearest, **scan) for own in (ds, lance.dataset(ds.uri)))
    assert (ours.schema.names, ours.schema.types) == (theirs.schema.names, theirs.schema.types)
    for name in set(ours.schema.names) - {"vector"}:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-5)


def test_query_engines_filter_what_was_found(ds):
    nearest = {"column": "vector", "q": Q, "k": 30, **ALL}
    due = [id for id in ranked(Q)[:30] if id % 100 < 50]
    frame = ds.to_polars(nearest=nearest).filter(pl.col("group") < 50)
    assert frame.select("id").collect()["id"].to_list() == due
    connection = duckdb.connect()
    connection.register("t", pennon.dataset(ds.uri, default_scan_options={"nearest": nearest}))
    rows = connection.sql('SELECT id FROM t WHERE "group" < 50 ORDER BY _distance').fetchall()
    assert [id for (id,) in rows] == due
    assert ds.to_pandas(nearest=nearest)["id"].tolist() == ranked(Q)[:30]


def test_a_query_in_any_form(ds):
    strided = np.stack([Q, Q], axis=1)[:, 0]
    forms = [Q.tolist(), tuple(Q), strided, Q.astype(float), array("f", Q), column(QUERIES)[0]]
    for q in [*forms, pa.array(Q), pa.chunked_array([Q[:7], Q[7:]]), pl.Series(Q), [Q], Q[None]]:
        assert search(ds, q, **ALL)["id"].to_pylist() == ranked(Q)[:10]


@pytest.mark.parametrize(
    "given, error, words",
    [
        ({"q": Q[:39]}, ValueError, "size 39.*width 40"),
        ({"q": []}, ValueError, "size 0"),
        ({"q": [Q, Q[:3]]}, ValueError, "size 3"),
        ({"q": np.zeros((0, WIDTH))}, ValueError, "no vectors"),
        ({"q": np.zeros((2, 2, WIDTH))}, ValueError, "must hold numbers"),
        ({"q": np.where(np.arange(WIDTH) == 5, np.nan, Q)}, ValueError, "NaN"),
        ({"q": np.full(WIDTH, np.inf)}, ValueError, "infinity"),
        ({"q": [None] * WIDTH}, ValueError, "null"),
        ({"q": "some words"}, ValueError, "must hold numbers"),
        ({"q": 0 * Q, "metric": "cosine"}, ValueError, "all zeros"),
        ({"column": "id"}, TypeError, "not vectors"),
        ({"column": "vectr"}, ValueError, "vectr"),
        ({"metric": "manhattan"}, ValueError, "manhattan"),
        ({"metric": "hamming"}, ValueError, "bytes"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"nprobes": -1}, ValueError, "nprobes must be at least 1"),
        ({"minimum_nprobes": 5, "maximum_nprobes": 4}, ValueError, "above"),
        ({"recall": 95}, ValueError, "at most 1"),
        ({"distance_range": (np.nan, None)}, ValueError, "NaN"),
        ({"refine_column": "vector"}, NotImplementedError, "refine_column"),
        ({"probes": 3}, TypeError, "probes"),
    ],
)
def test_a_bad_search_says_why(ds, given, error, words):
    with pytest.raises(error, match=words):
        ds.to_table(nearest={"column": "vector", "q": Q} | given)


@pytest.mark.parametrize("kind", [None, "IVF_FLAT", "IVF_SQ", "IVF_PQ", "IVF_RQ", "IVF_HNSW_SQ"])
@pytest.mark.parametrize("metric", METRICS)
def test_a_vector_with_no_distance_is_no_neighbour(kind, metric, tmp_path):
    values, ids = VALUES[:3000].copy(), IDS[:3000]
    values[ids % 10 == 0], values[ids % 10 == 1, 3], values[ids % 10 == 2, 39] = 0, np.nan, np.inf
    lacks = (ids % 10 == 3)[:, None] & (np.arange(WIDTH) == 17)
    items = pa.array(values.ravel(), mask=lacks.ravel())
    lists = pa.FixedSizeListArray.from_arrays(items, WIDTH, mask=pa.array(ids % 10 == 4))
    inner = pa.StructArray.from_arrays([lists], ["a.b"], mask=pa.array(ids % 10 == 5))
    ds = pennon.write_dataset(pa.table({"id": ids, "inner": inner}), tmp_path)
    if kind:
        ds.create_index("inner.`a.b`", kind, metric=metric)
    values[np.isin(ids % 10, (3, 4, 5))] = np.nan
    for q, k in ((Q / 100, 10), (VALUES[3], 10), (Q, 3000)):
        found = search(ds, q, k, "inner.`a.b`", metric=metric, nprobes=100, refine_factor=40)
        assert_exact(found, ids, distances(values, q, metric), k)


@pytest.mark.parametrize("kind", [None, "IVF_SQ", "IVF_PQ", "IVF_RQ", "IVF_HNSW_SQ"])
@pytest.mark.parametrize("scale", [1e-25, 1e25, 1e200])
def test_the_cosine_of_tiny_and_huge_vectors(kind, scale, tmp_path):
    values = (VALUES[:2000].astype(float) * scale).astype("f8" if scale > 1e30 else "f4")
    ds = pennon.write_dataset(table(values), tmp_path)
    if kind:
        ds.create_index("vector", kind, metric="cosine")
    found = search(ds, Q.astype(float) * scale, metric="cosine", **ALL)
    assert_exact(found, IDS[:2000], distances(VALUES[:2000], Q, "cosine"), 10)


@pytest.mark.parametrize("builder", [None, pennon, lance])
def test_rows_with_several_vectors(builder, tmp_path):
    sizes = np.random.default_rng(3).integers(0, 9, 6000)
    ends = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    lists = pa.ListArray.from_arrays(ends, column(VALUES[: ends[-1]]), mask=pa.array(sizes == 0))
    ds = pennon.write_dataset(pa.table({"id": range(6000), "vector": lists}), tmp_path)
    if builder:
        builder.dataset(tmp_path).create_index("vector", "IVF_SQ", metric="cosine")
    ds, live = pennon.dataset(tmp_path), LIVE[:6000] & (sizes > 0)
    ds.delete("id % 7 = 3")
    for q in (QUERIES[:1], QUERIES[:3], VALUES[ends[50] : ends[53]]):
        each = [distances(VALUES[: ends[-1] + 1], own, "cosine") for own in q]
        true = sum(np.minimum.reduceat(own, ends)[:-1] for own in each)
        assert_exact(search(ds, q, use_index=False), IDS[:6000][live], true[live], 10)
        found = search(ds, q)
        np.testing.assert_allclose(found["_distance"], true[found["id"]], atol=1e-5)
        assert (true[found["id"]] <= np.sort(true[live])[9]).sum() >= 9
    theirs = search(lance.dataset(tmp_path), QUERIES[:1], metric="cosine", **ALL)
    assert theirs["id"] == search(ds, QUERIES[0], **ALL)["id"]


def test_blobs_come_with_what_is_found(tmp_path):
    pictures = pennon.blob_array([bytes([id]) * 3000 for id in range(200)])
    rows = table(VALUES[:200]).append_column(pennon.blob_field("picture"), [pictures])
    ds, nearest = (
        pennon.write_dataset(rows, tmp_path),
        {"column": "vector", "q": VALUES[77], "k": 3},
    )
    found = ds.to_table(["picture"], nearest=nearest, blob_handling="all_binary")
    assert found.to_pylist()[0] == {"picture": bytes([77]) * 3000, "_distance": 0}
    assert ds.to_pandas(nearest=nearest)["picture"][0].read() == bytes([77]) * 3000


def test_a_table_that_has_a_column_of_the_same_name(tmp_path):
    ds = pennon.write_dataset(table(VALUES[:9]).append_column("query_index", [IDS[:9]]), tmp_path)
    assert ds.to_table(nearest={"column": "vector", "q": VALUES[4]})["query_index"][0].as_py() == 4
    with pytest.raises(ValueError, match=r"query_index.*rename"):
        search(ds, QUERIES)


def test_distances_in_sql(tmp_path):
    values, other = VALUES[:9000].copy(), VALUES[9000:18_000]
    values[1], values[2, 5] = 0, np.nan
    columns = {
        "a": column(values, IDS[:9000] == 3),
        "b": column(other).cast(pa.list_(pa.float32())),
    }
    bits = np.packbits(other > 0, axis=1)
    ds = pennon.write_dataset(pa.table(columns | {"bits": column(bits)}), tmp_path)
    values[3] = np.nan

    def computed(sql):
        return ds.to_table({"it": sql})["it"].to_numpy()

    for metric in METRICS:
        due = distances(values, Q, metric)
        np.testing.assert_allclose(computed(f"{metric}_distance(a, {Q.tolist()})"), due)
        np.testing.assert_allclose(computed(f"{metric}_distance({Q.tolist()}, a)"), due)
        assert ds.count_rows(f"{metric}_distance(a, {Q.tolist()}) IS NULL") == np.isnan(due).sum()
    np.testing.assert_allclose(
        computed("l2_distance(a, b)"), distances(values - other, 0, "l2"), 1e-5
    )
    due = distances(bits, bits[0], "hamming")
    assert np.array_equal(computed(f"hamming_distance(bits, {bits[0].tolist()})"), due)
    for name in [
        "array_distance",
        "list_distance",
        "cosine_distance",
        "dot_product",
        "inner_product",
    ]:
        theirs = lance.dataset(tmp_path).to_table({"it": f"{name}(a, b)"}, offset=4)["it"]
        np.testing.assert_allclose(computed(f"{name}(a, b)")[4:], theirs)
    with pytest.raises(ValueError, match="one length"):
        computed("l2_distance(a, [1, 2])")

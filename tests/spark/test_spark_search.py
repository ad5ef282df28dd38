"""Searches as table functions, against numpy and pylance; and pushed orders and aggregates."""

import numpy as np
import pyarrow as pa
import pytest
from sessions import metric, plan, rows
from test_spark_blobs import blob_table
from test_spark_upkeep import documents

import pennon

ROWS = 40_000
DATA = documents(0, ROWS)
VECTORS = DATA["v"].chunk(0).values.to_numpy().reshape(-1, 16)
LIVE = np.arange(ROWS) % 9 > 0


def nearest(query, k, among=LIVE):
    distances = np.where(among, ((VECTORS - query) ** 2).sum(axis=1), np.inf)
    return np.argsort(distances)[:k].tolist()


def literal(vector):
    return f"array({', '.join(map(str, np.round(vector, 4)))})"


def ids(frame):
    return [row.id for row in frame.collect()]


@pytest.fixture(scope="module")
def docs(spark, new_table):
    table = new_table().write(DATA, max_rows_per_file=15_000)
    table.dataset().delete("id % 9 = 0")
    spark.sql(f"ALTER TABLE {table} CREATE INDEX by_v USING ivf_flat (v)")
    spark.sql(f"ALTER TABLE {table} CREATE INDEX by_text USING fts (text)")
    return table


def test_vector_search(spark, docs):
    query = np.round(VECTORS[18] + 0.1, 4)

    def search(more):
        return spark.sql(f"SELECT * FROM vector_search('{docs}', {literal(query)}, {more})")

    exact = search("25, recall => 1")
    assert exact.columns == [*DATA.column_names, "_distance"]
    assert ids(exact) == nearest(query, 25)
    expected = ((VECTORS[nearest(query, 25)] - query) ** 2).sum(axis=1)
    assert [row._distance for row in exact.collect()] == pytest.approx(expected, rel=1e-4)
    assert len(set(ids(search("25"))) & set(nearest(query, 25))) >= 20
    assert ids(search("k => 3, offset => 2, bypass_vector_index => true")) == nearest(query, 5)[2:]
    odd = LIVE & (np.arange(ROWS) % 50 == 7)
    assert ids(search("5, recall => 1, filter => \"kind = 'k7'\"")) == nearest(query, 5, odd)
    assert ids(search("1, recall => 1, version => 1")) == [18]
    few = search("columns => array('ID'), with_row_id => true, distance_type => 'cosine'")
    assert (few.columns, few.count()) == (["id", "_rowid", "_distance"], 10)

    both = f"array({literal(query)}, {literal(VECTORS[5])})"
    found = spark.sql(
        f"SELECT query_index, id FROM vector_search('{docs}', {both}, 1, recall => 1)"
    )
    assert rows(found) == [(0, *nearest(query, 1)), (1, 5)]


def test_search_and_hybrid_search(spark, docs):
    theirs = docs.dataset().to_table(["id"], full_text_query="word5 other5", limit=4)
    found = spark.sql(f"SELECT id, _score FROM search('{docs}', 'word5 other5', 4)").collect()
    assert [row._score for row in found] == pytest.approx(theirs["_score"].to_pylist(), rel=1e-4)
    both = [i for i in range(5, ROWS, 997 * 13) if LIVE[i]]
    assert sorted(row.id for row in found[: len(both)]) == both
    quoted = spark.sql(f"SELECT * FROM search('{docs}', ?, search_columns => 'kind')", args=["k'"])
    assert rows(quoted) == []

    hybrid = spark.sql(f"""
        SELECT * FROM hybrid_search(
            table => "pennon.`{docs.path}`", query_vector => {literal(VECTORS[5])},
            query => 'word5', limit => 3, candidates => 100, columns => array('id'))""")
    assert hybrid.columns == ["id", "_distance", "_score", "_relevance_score"]
    assert (ids(hybrid)[0], hybrid.count()) == (5, 3)


def test_queries_are_joined_to_their_nearest_rows(spark, docs, new_table):
    vectors = np.random.default_rng(3).normal(size=(200, 16)).astype("f4")
    given = new_table().write(pa.table({"n": range(201), "q": [*vectors.tolist(), None]}))
    queries = spark.table(str(given)).repartition(4)
    search = f"LATERAL vector_search('{docs}', q.q, 3, recall => 1) d"
    joined = spark.sql(f"SELECT q.n, d.id FROM {{queries}} q, {search}", queries=queries)
    assert "Join" not in plan(joined) and "text" not in plan(joined)
    assert joined.rdd.getNumPartitions() == 4
    expected = [(n, i) for n, query in enumerate(vectors) for i in nearest(query, 3)]
    assert sorted(rows(joined)) == sorted(expected)

    call = f"search('{docs}', w.word, 2)"
    for right in [f"{call} d", f"{call} d ON true", f"(SELECT id FROM {call}) d"]:
        words = f"VALUES ('word7'), ('absent'), (NULL) w(word) LEFT JOIN LATERAL {right}"
        counts = spark.sql(f"SELECT word, count(id) FROM {words} GROUP BY word ORDER BY word")
        assert rows(counts) == [(None, 0), ("absent", 0), ("word7", 2)], right


def test_the_blobs_of_found_rows_are_fetched_and_copied(spark, new_table):
    table, copy = new_table(), new_table()
    data = blob_table([b"cat", b"dog"]).append_column("text", pa.array(["a cat", "a dog"]))
    table.write(data, data_storage_version="2.2", max_rows_per_file=1)
    found = spark.sql(f"SELECT payload FROM search('{table}', 'dog')")
    assert found.first().payload.blob_uri == ""
    assert rows(found.selectExpr("lance_blob(payload)")) == [(b"dog",)]
    found.writeTo(str(copy)).create()
    assert pennon.dataset(copy.path).read_blobs("payload", indices=[0]) == [(0, b"dog")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("vector_search('{}', array(1, 2))", "16"),
        ("vector_search('{}', 'text')", "needs an array of numbers"),
        ("vector_search('{}')", "needs the argument query_vector"),
        ("vector_search('{}', array_repeat(double('NaN'), 16))", "NaN"),
        ("vector_search('{}', array(1), vector_column => 'kind')", "kind"),
        ("search('{}', 'a', 1, 2)", "the rest by name"),
        ("search('{}', 'a', -1)", 'num_results cannot be "-1"'),
        ("search('{}', 'a', 1, k => 2)", "num_results twice"),
        ("search('{}', 'a', nprobes => 2)", 'no option "nprobes"'),
        ("search('{}', 'a', columns => 'nope')", "no column nope"),
        ("search('{}', 'a', filter => 'nope > 1')", "nope"),
        ("search('{}_absent', 'a')", "TABLE_OR_VIEW_NOT_FOUND"),
    ],
)
def test_a_wrong_search_says_why(spark, docs, call, message):
    with pytest.raises(Exception, match=message):
        spark.sql(f"SELECT * FROM {call.format(docs)}").collect()


@pytest.fixture(scope="module")
def mixed(spark, new_table):
    """A table with every trap for an order, and the same rows in Spark's memory."""
    count, rng = 70_000, np.random.default_rng(4)
    odd = [np.nan, -np.nan, -0.0, 0.0, np.inf]
    numbers, nulls = rng.integers(-300, 300, count), rng.random(count) < 0.001
    data = pa.table(
        {
            "id": np.arange(count),
            "n": pa.array(numbers, pa.int32(), mask=nulls),
            "u": rng.integers(0, 2**64, count, "u8"),
            "d": pa.array(np.where(numbers % 200 == 0, rng.choice(odd, count), numbers**2.0)),
            "s": pa.array(np.array(["\uffff", "🦀", "a", "B"])[numbers % 4], mask=nulls),
            "c": pa.array(np.array(["z", "a", "m"])[numbers % 3]).dictionary_encode(),
            "ns": pa.array(numbers * 7, pa.timestamp("ns")),
            "half": numbers.astype("f2"),
            "p": pa.StructArray.from_arrays([pa.array(-numbers)], ["x"], mask=pa.array(nulls)),
        }
    )
    table = new_table().write(data, max_rows_per_file=25_000)
    table.dataset().delete("id % 11 = 0 OR n = -300")
    frame = spark.table(str(table))
    return frame, frame.localCheckpoint()


def test_top_n_is_pushed_where_it_means_the_same(spark, mixed, setting):
    setting("spark.sql.files.maxPartitionBytes", "600000")
    pushed = ["n, id", "n DESC NULLS FIRST, id DESC", "u DESC", "d, id", "d DESC, id", "c, id"]
    pushed += ["s DESC, id", "p.x NULLS LAST, id"]
    for order in [*pushed, "ns, id DESC", "half, id", "abs(n), id"]:
        query = f"SELECT id FROM {{t}} WHERE id > 9 ORDER BY {order} LIMIT 300 OFFSET 2"
        ours, expected = (spark.sql(query, t=frame) for frame in mixed)
        assert rows(ours) == rows(expected), order
        few = metric(ours, "BatchScanExec", "numOutputRows") < 3000
        assert few == (order in pushed), order


@pytest.mark.parametrize("where", ["true", "n > 250 AND s <> 'a'", "id < 0"])
def test_min_max_and_count_are_pushed(mixed, setting, where):
    setting("spark.sql.files.maxPartitionBytes", "600000")
    calls = [f"{f}({c})" for c in ["n", "u", "d", "s", "c", "ns"] for f in ["min", "max", "count"]]
    ours, expected = (frame.where(where).selectExpr(*calls, "count(*)") for frame in mixed)
    assert repr(rows(ours)).replace("-0.0", "0.0") == repr(rows(expected)).replace("-0.0", "0.0")
    assert metric(ours, "BatchScanExec", "numOutputRows") < 10

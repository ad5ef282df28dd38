"""Blobs in Spark: descriptors by default, bytes when asked for, and copies by reference."""

import random

import lance
import pyarrow as pa
import pytest
from sessions import bytes_read, metric, plan, rows

import pennon

DESCRIPTOR = "struct<kind:smallint,position:bigint,size:bigint,blob_id:bigint,blob_uri:string>"
KIB = 1024
noise = random.Random(7).randbytes
# Inline, packed, dedicated, external, null and empty.
VALUES = [b"hi", noise(200 * KIB), noise(5120 * KIB), noise(100 * KIB), None, b""]
EXTERNAL = "allow_external_blob_outside_bases"


def blob_table(values, first=0):
    schema = pa.schema([("id", pa.int64()), lance.blob_field("payload")])
    return pa.table([range(first, first + len(values)), lance.blob_array(values)], schema=schema)


def stored(dataset, column="payload"):
    """The blobs by id, as pylance reads them."""
    table = dataset.scanner(columns=["id", column], blob_handling="all_binary").to_table()
    return dict(zip(*table.to_pydict().values(), strict=True))


@pytest.fixture(scope="module")
def external(outside):
    file = outside / "file.bin"
    file.write_bytes(VALUES[3])
    return file.as_uri()


@pytest.fixture(scope="module")
def kinds(new_table, external):
    data = blob_table([*VALUES[:3], external, *VALUES[4:]])
    return new_table().write(data, data_storage_version="2.2", **{EXTERNAL: True})


@pytest.fixture(scope="module")
def alike(new_table):
    """Blobs that differ, a to d, though their descriptors are the same."""
    table = new_table()
    for i, letter in enumerate([b"a", b"b", b"c", b"d"]):
        table.write(blob_table([letter], i), mode="append", data_storage_version="2.2")
    return table


def test_descriptors_cost_no_blob_bytes(spark, kinds, external):
    for frame in [spark.table(str(kinds)), spark.read.format("pennon").load(kinds.path)]:
        assert frame.schema["payload"].dataType.simpleString() == DESCRIPTOR
        blobs = [row.payload for row in frame.collect()]
        assert [blob and (blob.kind, blob.size, blob.blob_id, blob.blob_uri) for blob in blobs] == [
            (0, 2, 0, ""),
            (1, 200 * KIB, 1, ""),
            (2, 5120 * KIB, 2, ""),
            (3, 0, 0, external),
            None,
            (0, 0, 0, ""),
        ]
    frame = spark.sql(f"SELECT id, payload.size, payload.kind FROM {kinds} WHERE id >= 2")
    assert rows(frame) == [(2, 5120 * KIB, 2), (3, 0, 3), (4, None, None), (5, 0, 0)]
    assert "id >= 2" in plan(frame).split("PushedFilters: ")[1]
    assert 0 < bytes_read(frame) < 16 * KIB


def test_the_other_marker_is_a_blob_too(spark, table):
    field = pa.field("payload", pa.large_binary(), metadata={"lance-encoding:blob-v2": "true"})
    pennon.write_dataset(pa.table([[b"hi"]], schema=pa.schema([field])), table.path)
    assert rows(spark.sql(f"SELECT payload.size, lance_blob(payload) FROM {table}")) == [(2, b"hi")]


def test_filters_on_descriptors(spark, kinds):
    for condition, ids in [
        ("payload.size > 1000", [1, 2]),
        ("payload.kind = 0", [0, 5]),
        ("payload IS NULL", [4]),
        ("payload.size IS NULL", [4]),
        ("payload.blob_uri LIKE 'file:%'", [3]),
        ("lance_blob_size(payload) = 102400", [3]),
        ("id % 5 = 0 AND lance_blob(payload) = X'6869'", [0]),
    ]:
        frame = spark.sql(f"SELECT id FROM {kinds} WHERE {condition}")
        assert [row.id for row in frame.collect()] == ids, condition
        assert bytes_read(frame) < 32 * KIB, condition


@pytest.mark.parametrize(
    ("mode", "shown"),
    [
        ("descriptor", DESCRIPTOR),
        ("lazy", DESCRIPTOR[:-1] + ",reference:string>"),
        ("materialize", "binary"),
    ],
)
@pytest.mark.short
def test_each_mode_gives_bytes_and_sizes_and_is_copied(
    spark, kinds, outside, tmp_path, mode, shown
):
    reader = spark.read.options(blob_mode=mode, external_blob_prefixes=str(outside))
    for frame in [reader.table(str(kinds)), reader.format("pennon").load(kinds.path)]:
        assert frame.schema["payload"].dataType.simpleString() == shown
        got = frame.selectExpr("lance_blob(payload)", "lance_blob_size(payload)")
        assert rows(got) == [(value, value if value is None else len(value)) for value in VALUES]
    frame.repartition(2).write.format("pennon").save(str(tmp_path / "copy"))
    copy = lance.dataset(tmp_path / "copy")
    assert copy.schema.field("payload").type.extension_name == "lance.blob.v2"
    assert stored(copy) == dict(enumerate(VALUES))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT lance_blob(payload) FROM {t} WHERE id % 5 = 1",
        "SELECT /*+ MERGE(r) */ lance_blob(payload) FROM {t} JOIN range(1, 2) r USING (id)",
        "SELECT lance_blob(payload) FROM {t} WHERE id % 5 <> 0 LIMIT 1",
        "SELECT lance_blob(payload) FROM {t} ORDER BY abs(id - 1) LIMIT 1",
        "SELECT max(lance_blob(payload)) FROM {t} WHERE id % 5 = 1",
        "SELECT b FROM (SELECT id, lance_blob(payload) b FROM {t}) JOIN range(1, 2) USING (id) "
        "JOIN range(9) USING (id)",
    ],
)
def test_only_surviving_rows_are_fetched(spark, kinds, query):
    frame = spark.sql(query.format(t=kinds))
    assert rows(frame) == [(VALUES[1],)]
    assert metric(frame, "FetchBlobsExec", "blobs") == 1
    assert 200 * KIB <= bytes_read(frame) < 240 * KIB


def test_neighbours_are_fetched_together(spark, table):
    values = [noise(70 * KIB) for _ in range(200)]
    table.write(blob_table(values), data_storage_version="2.2")
    frame = spark.sql(f"SELECT lance_blob(payload) FROM {table}")
    assert rows(frame) == [(value,) for value in values]
    assert 0 < metric(frame, "FetchBlobsExec", "reads") < 30


@pytest.mark.parametrize(
    ("query", "letters"),
    [
        ("SELECT b.payload AS p FROM {t} a JOIN {t} b ON a.id * 2 = b.id", "ac"),
        ("SELECT b.payload AS p FROM {t} a LEFT JOIN {t} b ON a.id + 3 = b.id", "d"),
        ("SELECT IF(a.id = 0, a.payload, b.payload) p FROM {t} a JOIN {t} b ON a.id+2=b.id", "ad"),
        (
            "SELECT payload p FROM {t} WHERE id = 3 UNION ALL "
            "SELECT payload FROM {t} VERSION AS OF 1",
            "ad",
        ),
        ("WITH c AS (TABLE {t}) SELECT b.payload p FROM c a JOIN c b ON a.id + 2 = b.id", "cd"),
        ("SELECT DISTINCT payload AS p FROM {t}, range(2)", "abcd"),
        ("SELECT payload AS p FROM {t} GROUP BY id, payload", "abcd"),
        ("SELECT max_by(payload, id) AS p FROM {t} GROUP BY id % 2", "cd"),
        ("SELECT lag(payload) OVER (ORDER BY id) AS p FROM {t}", "abc"),
        ("SELECT explode(l) AS p FROM (SELECT collect_list(payload) AS l FROM {t})", "abcd"),
        ("SELECT s.inner AS p FROM (SELECT named_struct('inner', payload) AS s FROM {t})", "abcd"),
    ],
)
def test_a_blob_is_followed_through_a_query(spark, alike, query, letters):
    frame = spark.sql(query.format(t=alike)).selectExpr("string(lance_blob(p))")
    assert "".join(sorted(letter for (letter,) in rows(frame) if letter)) == letters


def test_an_outer_join_adds_null_bytes(spark, alike):
    fetched = spark.table(str(alike)).selectExpr("id", "lance_blob(payload) AS bytes")
    joined = spark.range(3, 5).join(fetched, "id", "left").orderBy("id")
    assert rows(joined) == [(3, b"d"), (4, None)]


def test_views_caches_and_subqueries(spark, alike):
    frame = spark.table(str(alike)).where("id = 2").cache()
    frame.createOrReplaceTempView("cached")
    try:
        assert frame.count() == 1
        inner = "(SELECT max(lance_blob(payload)) FROM cached)"
        got = spark.sql(f"SELECT payload.blob_uri, lance_blob(payload), {inner} FROM cached")
        assert rows(got) == [("", b"c", b"c")]
    finally:
        frame.unpersist()


def test_a_descriptor_is_never_stored_as_the_blob(spark, alike, new_table, tmp_path):
    plain = new_table().write(pa.table({"id": [1], "payload": [b"x"]}))
    with pytest.raises(Exception, match="CANNOT_SAFELY_CAST"):
        spark.sql(f"INSERT INTO {plain} SELECT * FROM {alike}")
    cut_off = spark.table(str(alike)).localCheckpoint()
    with pytest.raises(Exception, match="blob_mode=lazy"):
        cut_off.write.format("pennon").save(str(tmp_path / "t"))
    with pytest.raises(Exception, match="blob_mode=lazy"):
        cut_off.selectExpr("lance_blob(payload)").collect()
    with pytest.raises(Exception, match="needs a blob column"):
        cut_off.selectExpr("lance_blob(id)")

    lazy = spark.read.option("blob_mode", "lazy").table(str(alike)).localCheckpoint()
    lazy.write.format("pennon").save(str(tmp_path / "t"))
    assert stored(lance.dataset(tmp_path / "t")) == {0: b"a", 1: b"b", 2: b"c", 3: b"d"}


@pytest.mark.short
def test_blobs_are_written_from_bytes_and_uris(spark, table, external, tmp_path):
    spark.sql(
        f"CREATE TABLE {table} (id INT, payload BINARY) "
        "TBLPROPERTIES ('payload.lance.encoding' = 'blob')"
    )
    spark.sql(f"INSERT INTO {table} VALUES (0, X'6869'), (1, NULL)")
    spark.sql(f"INSERT INTO {table} (id) VALUES (2)")
    with pytest.raises(Exception, match=EXTERNAL):
        spark.sql(f"INSERT INTO {table} VALUES (3, '{external}')")
    if spark.version < "4":
        spark.sql(f"SELECT 3 id, '{external}' payload").writeTo(str(table)).option(
            EXTERNAL, True
        ).append()
    else:
        spark.sql(f"INSERT INTO {table} WITH ({EXTERNAL} = true) VALUES (3, '{external}')")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ({EXTERNAL} = true)")
    part = f"named_struct('uri', '{external}', 'position', 5, 'size', 3)"
    spark.sql(f"SELECT {part} AS payload, 4 AS id").writeTo(str(table)).append()
    assert stored(table.dataset()) == {0: b"hi", 1: None, 2: None, 3: VALUES[3], 4: VALUES[3][5:8]}

    spark.sql(f"DELETE FROM {table} WHERE lance_blob(payload) = X'6869'")
    spark.sql(f"INSERT OVERWRITE {table} SELECT * FROM {table} WHERE id % 2 = 0")
    assert stored(table.dataset()) == {2: None, 4: VALUES[3][5:8]}

    frame = spark.sql(
        "SELECT id, binary(repeat('x', int(id))) payload FROM range(1, 5000000, 2400000)"
    )
    frame.write.format("pennon").option("payload.lance.encoding", "blob").save(str(tmp_path / "t"))
    written = lance.dataset(tmp_path / "t")
    assert [blob["kind"] for blob in written.to_table()["payload"].to_pylist()] == [0, 1, 2]
    assert stored(written) == {size: b"x" * size for size in [1, 2_400_001, 4_800_001]}


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_blobs_of_either_version_are_copied_across_a_shuffle(spark, new_table, kinds, version):
    field = pa.field("payload", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    data = pa.table([range(6), VALUES], schema=pa.schema([("id", pa.int64()), field]))
    source = kinds if version == "2.2" else new_table().write(data, data_storage_version=version)
    old = new_table().write(data.slice(0, 1), data_storage_version="2.1")
    created = new_table()
    query = f"SELECT /*+ MERGE(r) */ 5 - id AS id, payload FROM {source} JOIN range(9) r USING (id)"
    spark.sql(f"CREATE TABLE {created} AS {query}")
    spark.sql(f"INSERT INTO {created} SELECT id + 6, payload FROM ({query}) DISTRIBUTE BY id")
    spark.sql(f"INSERT OVERWRITE {old} {query}")
    assert stored(created.dataset()) == dict(enumerate(VALUES[::-1] * 2))
    assert stored(old.dataset()) == dict(enumerate(VALUES[::-1]))


def test_blobs_in_lists_and_structs(spark, new_table):
    table, copy = new_table(), new_table()
    spark.sql(
        f"CREATE TABLE {table} (id INT, l ARRAY<BINARY>, s STRUCT<n: INT, b: BINARY>) "
        "TBLPROPERTIES ('l.lance.encoding' = 'blob', 's.b.lance.encoding' = 'blob')"
    )
    spark.sql(
        f"INSERT INTO {table} VALUES (0, array(X'01', NULL, X'02'), (1, X'03')), "
        "(1, NULL, NULL), (2, array(X'04'), (2, X'05'))"
    )
    spark.sql(f"CREATE TABLE {copy} AS SELECT * FROM {table} ORDER BY id DESC")
    spark.sql(f"INSERT OVERWRITE {copy} SELECT smallint(id), l AS renamed, s FROM {copy}")
    assert stored(copy.dataset(), "l") == {0: [b"\1", None, b"\2"], 1: None, 2: [b"\4"]}
    got = spark.sql(f"SELECT lance_blob(get(l, 2)), lance_blob(s.b) FROM {copy} ORDER BY id")
    assert rows(got) == [(b"\2", b"\3"), (None, None), (None, b"\5")]


def test_blobs_after_a_null_struct_in_a_list(spark, table):
    spark.sql(
        f"CREATE TABLE {table} (l ARRAY<STRUCT<b: BINARY>>) "
        "TBLPROPERTIES ('l.b.lance.encoding' = 'blob')"
    )
    items = "NULL, struct(X'01'), struct(binary(NULL)), struct(X'02'), struct(X'03')"
    spark.sql(f"INSERT INTO {table} VALUES (array({items}))")
    got = spark.sql(f"SELECT lance_blob(item.b) FROM {table} LATERAL VIEW explode(l) AS item")
    assert rows(got) == [(None,), (b"\1",), (None,), (b"\2",), (b"\3",)]


@pytest.mark.parametrize("mode", ["descriptor", "lazy", "materialize"])
def test_an_external_blob_is_read_only_where_allowed(spark, kinds, table, tmp_path, mode):
    secret = tmp_path / "secret.txt"
    secret.write_bytes(b"secret")
    table.write(blob_table([secret.as_uri()]), data_storage_version="2.2", **{EXTERNAL: True})
    reader = spark.read.format("pennon").option("blob_mode", mode)
    for frame in [reader.load(table.path), reader.table(str(table))]:
        for call in "lance_blob", "lance_blob_size":
            with pytest.raises(Exception, match=r"secret\.txt.*external_blob_prefixes"):
                frame.selectExpr(f"{call}(payload)").collect()
    allowed = reader.option("external_blob_prefixes", f"{tmp_path}/other,{tmp_path.as_uri()}")
    assert rows(allowed.load(table.path).selectExpr("lance_blob(payload)")) == [(b"secret",)]


def test_a_copy_does_not_read_an_external_blob_that_is_not_allowed(spark, new_table, tmp_path):
    (tmp_path / "secret.txt").write_bytes(b"secret")
    data = blob_table([(tmp_path / "secret.txt").as_uri()])
    source = new_table().write(data, data_storage_version="2.2", **{EXTERNAL: True})
    field = pa.field("payload", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    schema = pa.schema([("id", pa.int64()), field])
    holds_bytes = new_table().write(schema.empty_table(), data_storage_version="2.1")
    with pytest.raises(Exception, match="external_blob_prefixes"):
        spark.sql(f"INSERT INTO {holds_bytes} SELECT * FROM {source}")


def test_a_branch_guards_a_fetch(spark, kinds):
    frame = spark.read.format("pennon").load(kinds.path)
    guarded = frame.selectExpr("IF(payload.kind = 0, lance_blob(payload), NULL)")
    assert rows(guarded) == [(b"hi",), (None,), (None,), (None,), (None,), (b"",)]


@pytest.mark.parametrize("condition", ["payload.size = 0", "id % 1 = 0 AND payload.size < 1"])
def test_a_delete_does_not_take_a_whole_external_file_for_empty(spark, table, external, condition):
    data = blob_table([b"", external, b"x"])
    table.write(data, data_storage_version="2.2", **{EXTERNAL: True})
    spark.sql(f"DELETE FROM {table} WHERE {condition}")
    assert stored(table.dataset()) == {1: VALUES[3], 2: b"x"}

"""UPDATE, MERGE, DELETE and overwrites by filter, against a model, as pylance reads the result."""

import random
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sessions import rows
from test_spark_blobs import EXTERNAL, KIB, blob_table, noise, stored
from test_spark_reads import TYPES

import pennon

ROWS = 70_000


def files(table):
    return {path: path.stat().st_size for path in Path(table.path).rglob("*") if path.is_file()}


def bytes_added(table, before):
    return sum(size for path, size in files(table).items() if path not in before)


class Model:
    """Rows of `id`, `n`, `text` and `payload` by id, and random statements that change them."""

    def __init__(self, seed, count):
        self.random = random.Random(seed)
        self.rows = {i: (i * 7 % 1000 or None, f"t{i}", b"p%d" % i) for i in range(count)}
        self.count = count

    def condition(self):
        low, step = self.random.randrange(self.count), self.random.randrange(2, 40)
        high, few = low + self.random.randrange(self.count // 3), self.random.randrange(60)
        return self.random.choice(
            [
                (f"t.id BETWEEN {low} AND {high}", lambda i, n: low <= i <= high),
                (f"t.id % {step} = 1", lambda i, n: i % step == 1),
                (f"t.n < {few}", lambda i, n: n is not None and n < few),
                (f"t.n IS NULL OR t.id = {low}", lambda i, n: n is None or i == low),
            ]
        )

    def chosen(self, holds):
        return [(i, row) for i, row in self.rows.items() if holds(i, row[0])]

    def delete(self, table):
        where, holds = self.condition()
        for i, _ in self.chosen(lambda i, n: holds(i, n) and i % 3 == 0):
            del self.rows[i]
        return f"DELETE FROM {table} t WHERE ({where}) AND t.id % 3 = 0"

    def update(self, table):
        where, holds = self.condition()
        sets_blob = self.random.random() < 0.4
        for i, (n, text, payload) in self.chosen(holds):
            new = text and text.encode() if sets_blob else payload
            self.rows[i] = ((n or 0) + 1, text and f"{text}+", new)
        blob = ", payload = binary(text)" if sets_blob else ""
        return (
            f"UPDATE {table} t SET n = coalesce(n, 0) + 1, text = text || '+'{blob} WHERE {where}"
        )

    def merge(self, table):
        first, step = self.random.randrange(self.count), self.random.randrange(1, 30)
        keys = range(first, first + self.count // 2, step)
        where, holds = self.condition()
        for i, (_, text, payload) in self.chosen(lambda i, n: i not in keys and holds(i, n)):
            self.rows[i] = (-1, text, payload)
        for i in keys:
            if i not in self.rows:
                self.rows.update({i: (5, f"new{i}", b"s%d" % i)} if i % 7 else {})
            elif i % 5 == 0:
                del self.rows[i]
            elif i % 5 == 1:
                self.rows[i] = (5, f"new{i}", b"s%d" % i)
            elif i % 5 < 4:
                self.rows[i] = (self.rows[i][0], None, self.rows[i][2])
        return f"""
            MERGE INTO {table} t USING (
                SELECT id, 5 AS n, 'new' || id AS text, binary('s' || id) AS payload
                FROM range({keys.start}, {keys.stop}, {step})
            ) s ON t.id = s.id
            WHEN MATCHED AND s.id % 5 = 0 THEN DELETE
            WHEN MATCHED AND s.id % 5 = 1 THEN UPDATE SET *
            WHEN MATCHED AND s.id % 5 < 4 THEN UPDATE SET text = NULL
            WHEN NOT MATCHED AND s.id % 7 > 0 THEN INSERT *
            WHEN NOT MATCHED BY SOURCE AND ({where}) THEN UPDATE SET n = -1"""

    def overwrite(self, table):
        low = self.random.randrange(self.count)
        for i, _ in self.chosen(lambda i, n: low <= i < low + 900):
            del self.rows[i]
        self.rows |= dict.fromkeys(range(low, low + 900, 2), (2, "o", b"o"))
        return f"""
            INSERT INTO {table} REPLACE WHERE id >= {low} AND id < {low + 900}
            SELECT id, 2, 'o', X'6f' FROM range({low}, {low + 900}, 2)"""

    def table(self, blobs):
        n, text, payload = zip(*self.rows.values(), strict=True)
        column = pennon.blob_array(payload) if blobs else pa.array(payload)
        return pa.table({"id": list(self.rows), "n": n, "text": text, "payload": column})


def contents(dataset):
    found = dataset.scanner(blob_handling="all_binary").to_table().to_pydict()
    assert len(set(found["id"])) == len(found["id"])
    return {i: tuple(row) for i, *row in zip(*found.values(), strict=True)}


def stable_ids(dataset):
    found = dataset.to_table(["id"], with_row_id=True).to_pydict()
    return dict(zip(found["id"], found["_rowid"], strict=True))


@pytest.mark.parametrize(
    ("seed", "blobs", "options"),
    [
        pytest.param(1, False, {}, id="plain", marks=pytest.mark.short),
        pytest.param(2, False, {"enable_stable_row_ids": True}, id="stable"),
        pytest.param(3, True, {"enable_stable_row_ids": True}, id="blobs", marks=pytest.mark.short),
        pytest.param(4, False, {"data_storage_version": "2.0"}, id="2.0"),
    ],
)
def test_random_statements_equal_the_model(spark, table, setting, seed, blobs, options):
    setting("spark.sql.files.maxPartitionBytes", "300000")
    setting("spark.sql.adaptive.coalescePartitions.enabled", "false")
    model = Model(seed, ROWS // 3 if blobs else ROWS)
    written = pennon.write_dataset(
        model.table(blobs), table.path, max_rows_per_file=model.count * 2 // 7, **options
    )
    written.create_scalar_index("n", "BTREE")
    steps = [model.update, model.merge, model.delete] * 2 + [model.overwrite]
    model.random.shuffle(steps)
    for step in steps:
        before = table.dataset()
        statement = step(table)
        spark.sql(statement)
        after = table.dataset()
        assert after.version <= before.version + 1, statement
        assert contents(after) == model.rows, statement
        if options.get("enable_stable_row_ids") and step != model.overwrite:
            old, new = stable_ids(before), stable_ids(after)
            assert all(new[i] == old[i] for i in new.keys() & old.keys()), statement
            assert len(set(new.values())) == len(new)
    for value in [-1, 5, 8]:
        expected = sum(row[0] == value for row in model.rows.values())
        assert after.count_rows(f"n = {value}") == expected
        assert spark.table(str(table)).where(f"n = {value}").count() == expected
    after.validate()
    pennon.dataset(table.path).validate()


def test_an_update_writes_only_its_rows(spark, table):
    table.write(pa.table({"id": range(ROWS), "data": [noise(50) for _ in range(ROWS)]}))
    before = files(table)
    spark.sql(f"UPDATE {table} SET id = -id WHERE id % 1000 = 1")
    old, new = table.dataset().get_fragments()
    assert (old.num_deletions, new.physical_rows) == (70, 70)
    assert bytes_added(table, before) < 12 * KIB

    spark.sql(f"UPDATE {table} SET id = 0 WHERE id % 1000 = 1")
    assert table.dataset().version == 2


@pytest.mark.short
def test_blobs_that_are_left_alone_are_not_copied(spark, table):
    blobs = [noise(size * KIB) for size in [30, 200, 5000, 30] * 2]
    data = blob_table(blobs).append_column("label", pa.array(["old"] * 8))
    pennon.write_dataset(data, table.path, max_rows_per_file=5)
    for statement in [
        f"UPDATE {table} SET label = 'a' WHERE id < 7",
        f"UPDATE {table} SET label = 'b', payload = payload WHERE payload.size > 100000",
        f"""MERGE INTO {table} t USING (SELECT id, payload, 'c' label FROM {table} WHERE id < 2) s
            ON t.id = s.id WHEN MATCHED THEN UPDATE SET *""",
        f"""MERGE INTO {table} t USING (SELECT * FROM range(6, 9)) s ON t.id = s.id
            WHEN MATCHED AND s.id = 7 THEN UPDATE SET payload = X'07'
            WHEN MATCHED THEN UPDATE SET label = 'd'
            WHEN NOT MATCHED THEN INSERT (id, payload) VALUES (s.id, X'08')""",
    ]:
        before = files(table)
        spark.sql(statement)
        assert 0 < bytes_added(table, before) < 10 * KIB, statement
    assert stored(table.dataset()) == dict(enumerate([*blobs[:7], b"\7", b"\x08"]))
    labels = [label for (label,) in rows(spark.sql(f"SELECT label FROM {table} ORDER BY id"))]
    assert labels == ["c", "c", "b", "a", "a", "b", "d", "old", None]


def test_a_blob_is_set_in_any_of_its_forms(spark, new_table, outside):
    (outside / "set.bin").write_bytes(b"0123456789")
    uri, large = (outside / "set.bin").as_uri(), noise(300 * KIB)
    table = new_table().write(blob_table([b"old"] * 6), data_storage_version="2.2")
    other = new_table().write(blob_table([large, b"new"], 5), data_storage_version="2.2")
    with pytest.raises(Exception, match="outside the table's bases"):
        spark.sql(f"UPDATE {table} SET payload = '{uri}'")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('{EXTERNAL}' = 'true')")
    for i, value in enumerate(
        [
            "X'00ff'",
            f"'{uri}'",
            f"named_struct('uri', '{uri}', 'position', 2, 'size', 3)",
            "NULL",
            "concat(lance_blob(payload), X'21')",
        ]
    ):
        spark.sql(f"UPDATE {table} SET payload = {value} WHERE id = {i}")
    spark.sql(f"""MERGE INTO {table} t USING {other} s ON t.id = s.id
                  WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""")
    spark.sql(f"""MERGE INTO {table} t USING (SELECT * FROM range(7, 8)) s ON t.id = s.id
                  WHEN NOT MATCHED THEN INSERT (id, payload) VALUES (s.id, X'07')""")
    expected = [b"\0\xff", b"0123456789", b"234", None, b"old!", large, b"new", b"\7"]
    assert stored(table.dataset()) == dict(enumerate(expected))
    for assignment, message in [("payload = 1", "cannot be INT"), ("payload.size = 1", "whole")]:
        with pytest.raises(Exception, match=message):
            spark.sql(f"UPDATE {table} SET {assignment}")


def test_blobs_in_lists_and_structs_are_set(spark, table):
    spark.sql(f"""CREATE TABLE {table} (id INT, many ARRAY<BINARY>, s STRUCT<b: BINARY, n: INT>)
                  TBLPROPERTIES ('many.lance.encoding' = 'blob', 's.b.lance.encoding' = 'blob')""")
    spark.sql(f"INSERT INTO {table} SELECT id, array(X'01'), (X'02', 3) FROM range(3)")
    spark.sql(f"UPDATE {table} SET many = array(X'04', NULL) WHERE id = 0")
    spark.sql(f"UPDATE {table} SET s.b = X'05' WHERE id = 1")
    spark.sql(f"UPDATE {table} SET s.n = 6 WHERE id = 2")
    query = f"SELECT transform(many, b -> lance_blob(b)), lance_blob(s.b), s.n FROM {table}"
    assert rows(spark.sql(f"{query} ORDER BY id")) == [
        ([b"\4", None], b"\2", 3),
        ([b"\1"], b"\5", 3),
        ([b"\1"], b"\2", 6),
    ]


def test_inserted_blobs_are_shared_among_tasks(spark, table, setting):
    setting("spark.sql.adaptive.coalescePartitions.enabled", "false")
    setting("spark.sql.shuffle.partitions", "4")
    table.write(blob_table([b"old"]), data_storage_version="2.2")
    spark.sql(f"""MERGE INTO {table} t USING (SELECT id, X'01' payload FROM range(99)) s
                  ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""")
    sizes = [own.count_rows() for own in table.dataset().get_fragments()]
    assert (len(sizes), sum(sizes)) == (4, 99) and max(sizes) < 45


@pytest.mark.parametrize("with_blob", [False, True])
def test_values_that_are_not_set_stay_exactly(spark, table, with_blob):
    """Spark is shown nanoseconds rounded, and hands back whole rows."""
    nanos = pa.array([-1, 1_234_567, None, 999], pa.timestamp("ns"))
    columns = {f"c{i}": pa.array([v, None, v, v], t) for i, (t, v, _) in enumerate(TYPES)}
    columns |= {
        "id": pa.array(range(4)),
        "at": nanos,
        "wait": nanos.cast(pa.int64()).cast(pa.duration("ns")),
        "times": pa.ListArray.from_arrays([0, 2, 2, 3, 4], nanos),
        "s": pa.StructArray.from_arrays([nanos, pa.array([1] * 4)], ["at", "n"]),
    }
    data = pa.table(columns)
    blobs = data.append_column("b", pennon.blob_array([b"b"] * 4))
    pennon.write_dataset(blobs if with_blob else data, table.path)
    spark.sql(f"""MERGE INTO {table} t USING (SELECT * FROM range(4)) s ON t.id = s.id
                  WHEN MATCHED AND t.id = 3 THEN UPDATE SET at = TIMESTAMP_NTZ '1970-01-01 00:00:01'
                  WHEN MATCHED THEN UPDATE SET t.s.n = 2""")
    found = table.dataset().to_table(data.column_names)
    found = found.take(pc.sort_indices(found["id"])).combine_chunks()
    assert found["at"].cast(pa.int64()).to_pylist() == [-1, 1_234_567, None, 10**9]
    assert found["s"].chunk(0) == pa.StructArray.from_arrays([nanos, [2, 2, 2, 1]], ["at", "n"])
    for name in set(columns) - {"at", "s"}:
        assert found[name].to_pylist() == data[name].to_pylist(), name


RIVALS = {
    "delete": lambda table: table.delete("id = 5"),
    "update": lambda table: table.update({"n": "9"}, "id = 5"),
    "compaction": lambda table: table.optimize.compact_files(),
    "merge": lambda table: (
        table.merge_insert("id").when_not_matched_insert_all().execute(pa.table({"id": [100]}))
    ),
}


def merge_beside(spark, table, rival):
    """Merges the ids 5 and 100, while `rival` changes the table."""
    path = table.path

    def meanwhile(key):
        if key == 100 and pennon.dataset(path).version == 1:
            rival(pennon.dataset(path))
        return key

    spark.udf.register("meanwhile", meanwhile, "long")
    table.write(pa.table({"id": range(10), "n": [0] * 10}), max_rows_per_file=5)
    spark.sql(f"""MERGE INTO {table} t USING (SELECT meanwhile(id) id, 1 n FROM range(5, 101, 95)) s
                  ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""")


@pytest.mark.parametrize("rival", RIVALS.values(), ids=RIVALS)
def test_a_conflict_is_an_error_and_loses_nothing(spark, table, rival):
    with pytest.raises(Exception, match=r"commit conflict.*Nothing was committed"):
        merge_beside(spark, table, rival)
    dataset = table.dataset()
    assert (dataset.version, dataset.count_rows("n = 1")) == (2, 0)
    versions = [dataset.checkout_version(1), dataset]
    named = {f.path for own in versions for it in own.get_fragments() for f in it.data_files()}
    assert {path.name for path in Path(table.path, "data").iterdir()} == named


def test_a_change_of_other_rows_is_no_conflict(spark, table):
    merge_beside(spark, table, lambda other: other.delete("id = 6"))
    found = table.dataset().to_table().sort_by("id").to_pydict()
    assert found == {"id": [0, 1, 2, 3, 4, 5, 7, 8, 9, 100], "n": [0] * 5 + [1, 0, 0, 0, 1]}


def test_a_row_that_two_rows_match_fails_the_merge(spark, table):
    before = files(table.write(pa.table({"id": [1, 2]})))
    with pytest.raises(Exception, match="MERGE_CARDINALITY_VIOLATION"):
        spark.sql(f"""MERGE INTO {table} t USING (SELECT explode(array(1, 2, 2)) id) s
                      ON t.id = s.id WHEN MATCHED THEN UPDATE SET id = 0""")
    assert files(table) == before


def test_an_update_reads_only_the_fragments_that_it_may_change(spark, table):
    table.write(pa.table({"id": range(10)}))
    explained = spark.sql(f"EXPLAIN UPDATE {table} SET id = 0 WHERE id > 7").first()[0]
    assert "id > 7" in explained.split("PushedFilters: ")[1]
    assert table.dataset().version == 1


def test_overwrites(spark, table, setting):
    from pyspark.sql.functions import col

    def ids():
        return sorted(table.dataset().to_table()["id"].to_pylist())

    table.write(pa.table({"id": range(6)}), max_rows_per_file=2)
    spark.range(10, 12).writeTo(str(table)).overwrite(col("id") >= 3)
    assert ids() == [0, 1, 2, 10, 11]
    spark.range(0).writeTo(str(table)).overwrite(col("id").isin(0, 10))
    assert ids() == [1, 2, 11]
    with pytest.raises(Exception, match=r"must compare columns with literals|cannot.* translate"):
        spark.range(1).writeTo(str(table)).overwrite(col("id") % 2 == 0)
    spark.range(2).writeTo(str(table)).overwritePartitions()
    assert ids() == [0, 1]
    setting("spark.sql.sources.partitionOverwriteMode", "dynamic")
    spark.sql(f"INSERT OVERWRITE {table} VALUES (7)")
    assert (ids(), table.dataset().version) == ([7], 5)


@pytest.mark.parametrize("by_path", [False, True])
def test_an_append_adds_columns_when_asked(spark, table, by_path):
    def append(frame, **options):
        if by_path:
            frame.write.format("pennon").options(**options).mode("append").save(table.path)
        else:
            frame.writeTo(str(table)).options(**options).append()

    table.write(pa.table({"id": pa.array([1], pa.uint8())}))
    wider = spark.sql("SELECT array(1F, 2F) v, 2 ID, X'01' photo")
    with pytest.raises(Exception, match=r"TOO_MANY_DATA_COLUMNS|EXTRA_COLUMNS"):
        append(wider)
    declared = {"v.arrow.fixed-size-list.size": "3", "photo.lance.encoding": "blob"}
    with pytest.raises(Exception, match="a row has 2"):
        append(wider, mergeSchema=True, **declared)
    assert table.dataset().version == 1

    append(wider, mergeSchema=True, **declared | {"v.arrow.fixed-size-list.size": "2"})
    found = lance.dataset(table.path).scanner(blob_handling="all_binary").to_table()
    assert found.to_pydict() == {"id": [1, 2], "v": [None, [1, 2]], "photo": [None, b"\1"]}
    assert found.schema.types[:2] == [pa.uint8(), pa.list_(pa.float32(), 2)]


@pytest.mark.parametrize("column", ["_rowaddr", "_rowid", "_fragid"])
def test_metadata_columns_choose_rows_to_update_and_delete(spark, table, column):
    table.write(pa.table({"id": range(3)}), max_rows_per_file=1)
    spark.sql(f"UPDATE {table} SET id = 7 + {column} WHERE {column} = 0")
    spark.sql(f"DELETE FROM {table} WHERE {column} IN (1, {2**32}L)")
    with pytest.raises(Exception, match=f"{column} cannot be set"):
        spark.sql(f"UPDATE {table} SET {column} = 0")
    with pytest.raises(Exception, match=f"names its target's {column}"):
        spark.sql(f"""MERGE INTO {table} t USING (SELECT 0 k) s ON t.{column} = s.k
                      WHEN MATCHED THEN DELETE""")
    assert table.dataset().to_table()["id"].to_pylist() == [2, 7]


def test_sparks_own_schema_evolution_adds_columns(spark, table):
    table.write(pa.table({"id": [1, 2]}))
    merge = f"""MERGE WITH SCHEMA EVOLUTION INTO {table} t USING (SELECT 2L id, 'x' note) s
                ON t.id = s.id WHEN MATCHED THEN UPDATE SET *"""
    if spark.version < "4.1":
        spark.sql(f"ALTER TABLE {table} ADD COLUMN note STRING")
        merge = merge.replace("WITH SCHEMA EVOLUTION", "")
    spark.sql(merge)
    assert table.dataset().to_table().to_pydict() == {"id": [1, 2], "note": [None, "x"]}

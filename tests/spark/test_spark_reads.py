"""Spark reads tables that pylance wrote, and pushes down only what it may."""

import datetime as dt
import shutil
from decimal import Decimal

import lance
import pyarrow as pa
import pyspark
import pytest
from sessions import arrow, bytes_read, metric, plan, rows

import pennon

POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
DAY = dt.date(1969, 12, 30)
TIME = dt.datetime(1969, 12, 31, 23, 59, 58)

# The stored type, a value, and the type that Spark shows.
TYPES = [
    (pa.null(), None, "void"),
    (pa.bool_(), True, "boolean"),
    (pa.int8(), -128, "tinyint"),
    (pa.int16(), -300, "smallint"),
    (pa.int32(), -(2**31), "int"),
    (pa.int64(), 2**63 - 1, "bigint"),
    (pa.uint8(), 255, "smallint"),
    (pa.uint16(), 65535, "int"),
    (pa.uint32(), 2**32 - 1, "bigint"),
    (pa.uint64(), 2**64 - 1, "decimal(20,0)"),
    (pa.float16(), 1.5, "float"),
    (pa.float32(), 0.25, "float"),
    (pa.float64(), -1e300, "double"),
    (pa.decimal128(9, 2), Decimal("-1234567.89"), "decimal(9,2)"),
    (pa.decimal128(38, 3), Decimal("-" + "9" * 35 + ".001"), "decimal(38,3)"),
    (pa.decimal256(50, 1), Decimal("1" * 49 + ".5"), "string"),
    (pa.string(), "né 🦀", "string"),
    (pa.large_string(), "", "string"),
    (pa.dictionary(pa.int8(), pa.string()), "red", "string"),
    (pa.binary(), b"\0\xff", "binary"),
    (pa.binary(2), b"ab", "binary"),
    (pa.date32(), DAY, "date"),
    (pa.date64(), DAY, "date"),
    (pa.timestamp("s"), TIME, "timestamp_ntz"),
    (pa.timestamp("ns"), TIME, "timestamp_ntz"),
    (pa.timestamp("ms", "Asia/Tokyo"), TIME.replace(tzinfo=dt.timezone.utc), "timestamp"),
    (pa.duration("ms"), dt.timedelta(seconds=-3), "interval day to second"),
    (pa.time32("s"), dt.time(1, 2, 3), "bigint"),
    (pa.list_(pa.int32()), [1, None], "array<int>"),
    (pa.large_list(pa.list_(pa.bool_())), [[True], [], None], "array<array<boolean>>"),
    (pa.list_(pa.float32(), 2), [1.0, 2.0], "array<float>"),
    (POINT, {"x": None, "tags": ["a"]}, "struct<x:int,tags:array<string>>"),
    (pa.list_(POINT), [None, {"x": 1, "tags": None}], "array<struct<x:int,tags:array<string>>>"),
    (pa.map_(pa.string(), pa.uint8()), [("a", 200), ("b", None)], "map<string,smallint>"),
]


def read(spark, path, **options):
    return spark.read.format("pennon").options(**options).load(str(path))


def test_every_type_is_read_and_written_back_unchanged(spark, table):
    columns = {f"c{i}": pa.array([v, None, v] * 7, t) for i, (t, v, _) in enumerate(TYPES)}
    data = pa.table(columns)
    table.write(data, data_storage_version="2.2")
    frame = read(spark, table.path, batch_size=5)
    assert [f.dataType.simpleString() for f in frame.schema] == [shown for *_, shown in TYPES]

    got = arrow(frame)
    for (stored, value, shown), column, given in zip(TYPES, got.columns, data.columns, strict=True):
        if pa.types.is_time(stored):
            assert column.to_pylist() == [3723 * 10**9, None, 3723 * 10**9] * 7
        elif shown == "string":
            assert column.to_pylist() == [str(value), None, str(value)] * 7
        else:
            assert column.to_pylist() == given.to_pylist(), stored

    frame.coalesce(1).writeTo(str(table)).append()
    written = table.dataset().to_table(offset=21)
    assert written.schema == data.schema
    assert written.to_pylist() == data.to_pylist()


def test_a_large_fragment_is_split_and_small_ones_are_packed(spark, new_table, setting):
    ids = pa.table({"id": range(50_000)})
    large, small = new_table().write(ids), new_table().write(ids, max_rows_per_file=1000)
    large.dataset().delete("id % 3 = 0")
    assert read(spark, small.path).rdd.getNumPartitions() == 1

    setting("spark.sql.files.maxPartitionBytes", "100000")
    frame = read(spark, large.path)
    assert frame.rdd.getNumPartitions() > 2
    assert arrow(frame)["id"].to_pylist() == [i for i in range(50_000) if i % 3]
    assert frame.count() == 33_333
    assert frame.where("id >= 30000").count() == 13_333


@pytest.fixture(scope="module")
def tricky(spark, new_table):
    nan = float("nan")
    nanos = [-1, 0, 999, 1000, 1001, None]
    data = pa.table(
        {
            "id": range(6),
            "d": [nan, -0.0, 0.0, float("inf"), 0.1, None],
            "f": pa.array([nan, -0.0, 0.0, float("-inf"), 0.1, None], pa.float32()),
            "it's odd": ["it's", "a\\b", "100%", "", "🦀_", None],
            "s": ["a", "A", "\uffff", "🦀", "a' OR '1'='1", None],
            "ns": pa.array(nanos, pa.timestamp("ns", "Asia/Tokyo")),
            "sec": pa.array([-1, 0, 1, 3600, 32400, None], pa.timestamp("s")),
            "day": pa.array([-200_000, 0, 1, 2, 3, None], pa.date32()),
            "u": pa.array([0, 1, 2**63, 2**64 - 1, 5, None], pa.uint64()),
            "tiny": pa.array([0, 1, 128, 255, 5, None], pa.uint8()),
            "half": pa.array([0.1, 1, 2, 3, 4, None], pa.float16()),
            "dec": pa.array([Decimal(i) / 4 for i in range(-2, 3)] + [None], pa.decimal128(5, 2)),
            "b": [b"", b"\0", b"\x7f", b"\x80", b"\xff", None],
            "ok": [True, False, True, False, None, None],
            "p": pa.array([{"x": 1}, {"x": None}, None, {"x": 4}, {"x": 5}, None], POINT),
        }
    )
    frame = spark.table(str(new_table().write(data)))
    return frame, frame.localCheckpoint()


ODD = "`it's odd`"
PUSHED = [
    "d = double('NaN')",
    "d > 1e308",
    "d = 0.0D",
    "d < 0.0D",
    "NOT (d <= 0.1D)",
    "f = float(0.1)",
    "f > 0.1D",
    "f <=> float('NaN')",
    "f > float('-Infinity')",
    f'{ODD} = "it\'s"',
    f"{ODD} = r'a\\b'",
    f"endswith({ODD}, '%')",
    f"contains({ODD}, '_')",
    "s = \"a' OR '1'='1\"",
    "s > '\uffff'",
    "s LIKE 'a%'",
    "s NOT IN ('a', 'A')",
    "id IN (1, NULL) OR s IS NULL",
    "NOT (s <=> 'a')",
    "ns = TIMESTAMP '1969-12-31 16:00:00'",
    "ns > TIMESTAMP '1970-01-01 00:00:00Z'",
    "ns <= TIMESTAMP '1969-12-31 23:59:59.999999Z'",
    "NOT (ns <=> TIMESTAMP '1970-01-01 00:00:00.000001Z')",
    "ns IN (TIMESTAMP '1970-01-01 00:00:00Z', TIMESTAMP '9999-01-01 00:00:00Z')",
    "sec >= TIMESTAMP_NTZ '1970-01-01 00:00:00.5'",
    "sec IN (TIMESTAMP_NTZ '1970-01-01 00:00:01', TIMESTAMP_NTZ '1970-01-01 00:00:00.5')",
    "ns < TIMESTAMP '1970-01-01 00:00:00.000001Z'",
    "ns >= TIMESTAMP '1970-01-01 00:00:00.000001Z'",
    "ns <> TIMESTAMP '1970-01-01 00:00:00Z'",
    "ns NOT IN (TIMESTAMP '1970-01-01 00:00:00Z', NULL) OR id = 0",
    "ns <= timestamp_micros(9223372036854775807)",
    "sec < TIMESTAMP_NTZ '+20000-01-01 00:00:00'",
    "day < DATE '1500-01-01'",
    "day < DATE '+10000-01-01'",
    "day IN (DATE '1970-01-02', DATE '-0001-01-01')",
    "u IN (18446744073709551615, 5)",
    "tiny IN (255S, 256S, -1S)",
    "dec IN (-0.25, 0.5, NULL)",
    "b IN (X'', X'ff', X'0000')",
    "d >= -0.0D",
    "u > 9223372036854775807",
    "tiny < 300S AND tiny > -1S",
    "dec >= -0.25",
    "b >= X'80'",
    "ok OR 4 < id",
    "NOT ok",
    "p.x <> 4",
    "p IS NULL",
    "p.x IS NULL",
]
LEFT = [
    "f + 0.1D > 0.2D",
    "d IN (0.0D, 1.0D)",
    "half = float(0.1)",
    "id % 2 = 0",
    "s > CAST(X'ff' AS STRING)",
]
LEFT += ["s COLLATE UTF8_LCASE = 'a'"] if pyspark.__version__ >= "4" else []


@pytest.mark.short
def test_a_filter_means_what_spark_means(tricky, setting):
    setting("spark.sql.session.timeZone", "America/Los_Angeles")
    frame, in_memory = tricky
    conditions = PUSHED + LEFT
    truths = in_memory.selectExpr("id", *conditions).collect()
    misplaced = []
    for i, condition in enumerate(conditions, 1):
        filtered = frame.where(condition).select("id")
        assert rows(filtered) == [(row[0],) for row in truths if row[i]], condition
        shown = plan(filtered)
        if "BatchScan" not in shown or ("Filter " in shown) == (condition in PUSHED):
            misplaced.append(shown)
    assert not misplaced


def test_a_long_literal_is_pushed_and_shown_briefly(tricky):
    frame, _ = tricky
    filtered = frame.where(frame.s < "b" * (17 << 20)).select("id")
    assert rows(filtered) == [(0,), (1,), (4,)]
    assert "Filter " not in plan(filtered)
    assert len(plan(filtered)) < 1000


def test_only_the_wanted_fields_are_read(spark, table):
    text = [f"{i * 2654435761 % 2**32:x}" * 20 for i in range(5000)]
    nested = [None if i == 1 else {"n": i, "text": t} for i, t in enumerate(text)]
    table.write(pa.table({"s": nested, "l": [[s] for s in nested]}))
    whole = spark.table(str(table))
    part = spark.sql(f"SELECT s.n, l.n FROM {table}")
    assert len(rows(whole)) == 5000
    assert rows(part)[:3] == [(0, [0]), (None, [None]), (2, [2])]
    assert 0 < bytes_read(part) < bytes_read(whole) / 4


def test_limits_and_counts_are_pushed(spark, table):
    table.write(pa.table({"id": range(10_000)}), max_rows_per_file=1000)
    table.dataset().delete("id < 2")
    limited = spark.sql(f"SELECT id FROM {table} LIMIT 3")
    assert rows(limited) == [(2,), (3,), (4,)]
    assert metric(limited, "BatchScanExec", "numOutputRows") == 3
    assert metric(limited, "BatchScanExec", "fragments") == 1

    for where, count in [("true", 9998), ("id < 1500", 1498), ("id < 0", 0)]:
        counted = spark.sql(f"SELECT COUNT(*) FROM {table} WHERE {where}")
        assert rows(counted) == [(count,)]
        assert metric(counted, "BatchScanExec", "numOutputRows") == 1
    assert rows(spark.sql(f"SELECT COUNT(*), SUM(1) FROM {table}")) == [(9998, 9998)]
    assert spark.table(str(table)).limit(5).count() == 5


@pytest.mark.parametrize("writer", [pennon, lance])
def test_zone_maps_prune_fragments_and_inform_statistics(spark, table, writer):
    ids = pa.table({"id": range(100_000)})
    dataset = writer.write_dataset(ids, table.path, max_rows_per_file=20_000)
    if writer is lance:
        dataset.create_scalar_index("id", "ZONEMAP")
    frame = spark.sql(f"SELECT id FROM {table} WHERE id BETWEEN 39999 AND 40000")
    assert rows(frame) == [(39999,), (40000,)]
    assert metric(frame, "BatchScanExec", "fragments") == 2
    scan = frame._jdf.queryExecution().optimizedPlan().collectLeaves().head()
    assert scan.scan().estimateStatistics().numRows().getAsLong() == 40_000
    assert int(scan.computeStats().sizeInBytes()) == 40_000 * 16


def test_an_index_prunes_the_fragments_that_zones_cannot(spark, table):
    keys = pa.table({"key": [n * 7919 % 100_000 for n in range(100_000)]})
    dataset = pennon.write_dataset(keys, table.path, max_rows_per_file=20_000)
    dataset.create_scalar_index("key", "BTREE")
    frame = spark.sql(f"SELECT key FROM {table} WHERE key = 55433 OR key IS NULL")
    assert rows(frame) == [(55433,)]
    assert metric(frame, "BatchScanExec", "fragments") == 1


def test_row_ids_and_addresses_are_metadata_columns(spark, table):
    table.write(pa.table({"id": range(6)}), max_rows_per_file=3, enable_stable_row_ids=True)
    table.dataset().delete("id = 3")
    assert spark.table(str(table)).columns == ["id"]
    got = spark.sql(f"SELECT _rowaddr, id, _rowid FROM {table} WHERE id > 1 AND _rowid <> 5")
    assert rows(got) == [(2, 2, 2), (2**32 + 1, 4, 4)]


def test_time_travel(spark, table):
    table.write(pa.table({"id": [1]})).write(pa.table({"id": [2]}), mode="append")
    table.dataset().tags.create("first", 1)
    first = table.dataset().versions()[0]["timestamp"].astimezone(dt.timezone.utc)
    then = (first + dt.timedelta(microseconds=2)).isoformat()
    for clause in ["VERSION AS OF 1", "VERSION AS OF 'first'", f"TIMESTAMP AS OF '{then}'"]:
        assert rows(spark.sql(f"SELECT * FROM {table} {clause}")) == [(1,)]
    for options in [{"version": 1}, {"tag": "first"}, {"versionAsOf": 1}, {"timestampAsOf": then}]:
        assert rows(read(spark, table.path, **options)) == [(1,)]
        assert rows(spark.read.options(**options).table(str(table))) == [(1,)]
    read(spark, table.path, version=1).createOrReplaceTempView("pinned")
    assert rows(spark.sql("SELECT * FROM pinned")) == [(1,)]
    with pytest.raises(Exception, match="version 9"):
        spark.sql(f"SELECT * FROM {table} VERSION AS OF 9")


def test_a_frame_keeps_its_version_and_never_reads_another_table(spark, table):
    frame = spark.table(str(table.write(pa.table({"id": [1]}))))
    table.write(pa.table({"id": [2]}), mode="overwrite")
    assert rows(frame.union(frame)) == [(1,), (1,)]
    assert rows(spark.table(str(table))) == [(2,)]
    shutil.rmtree(table.path)
    table.write(pa.table({"id": [3]}))
    with pytest.raises(Exception, match="was replaced"):
        frame.select("id").collect()


def test_errors_carry_pennons_message_and_leave_spark_running(spark, tmp_path):
    path = tmp_path / "t"
    with pytest.raises(Exception, match="TABLE_OR_VIEW_NOT_FOUND"):
        read(spark, path)
    pennon.write_dataset(pa.table({"id": range(1000)}), path)
    for options, message in [
        ({"blob_mode": "eager"}, "descriptor, lazy or materialize"),
        ({"batch_size": 0}, "batch_size must be a positive"),
        ({"nearest": "x"}, "no read option 'nearest'"),
        ({"version": 1, "tag": "x"}, "only one of"),
    ]:
        with pytest.raises(Exception, match=message):
            read(spark, path, **options).collect()
    [file] = (path / "data").iterdir()
    file.write_bytes(bytes(file.stat().st_size))
    with pytest.raises(Exception, match=file.name):
        read(spark, path).collect()
    assert spark.range(2).count() == 2


def test_a_dictionary_whose_rows_come_to_more_than_a_batch_can_hold(spark, table):
    words = pa.array(["a" * 300_000, "b" * 299_999])
    texts = pa.DictionaryArray.from_arrays(pa.array([0, 1] * 4096, pa.int8()), words)
    pennon.write_dataset({"text": texts}, table.path)
    (found,) = spark.sql(f"SELECT count(text), sum(octet_length(text)) FROM {table}").collect()
    assert tuple(found) == (8192, 4096 * 599_999)

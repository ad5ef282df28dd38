"""Appends convert what loses nothing, and otherwise name the column and the row."""

import datetime as dt
import json
from decimal import Decimal

import duckdb
import lance
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from comparison import assert_same

import pennon

NOON = dt.datetime(2024, 3, 14, 12)
INSTANT = NOON.replace(tzinfo=dt.timezone.utc)
TEXT = ["a", None, "a value of more than twelve bytes", "a"]
PAIRS = [[1, 2], None, [3, None]]
TIMES = [dt.datetime(2031, 5, 6, 7, 8, 9), None, dt.datetime(1960, 1, 1)]


def empty_table(path, *fields):
    pennon.write_dataset(pa.Table.from_batches([], pa.schema(fields)), path)


def append(path, data):
    return pennon.write_dataset(data, path, mode="append")


@pytest.mark.parametrize(
    ("values", "given", "stored"),
    [
        (TEXT, pa.string_view(), pa.string()),
        (TEXT, pa.string(), pa.large_string()),
        (TEXT, pa.dictionary(pa.int8(), pa.large_string()), pa.string()),
        (TEXT, pa.string_view(), pa.dictionary(pa.int8(), pa.string())),
        (TEXT, pa.dictionary(pa.uint32(), pa.string()), pa.dictionary(pa.int8(), pa.string())),
        (TEXT, pa.run_end_encoded(pa.int32(), pa.string()), pa.string()),
        ([1, None, 1], pa.int64(), pa.dictionary(pa.int16(), pa.int32())),
        ([True, None], pa.bool_(), pa.dictionary(pa.int8(), pa.bool_())),
        ([b"ab", None], pa.binary_view(), pa.binary(2)),
        ([b"ab", None], pa.binary(2), pa.binary()),
        (PAIRS, pa.large_list(pa.int64()), pa.list_(pa.float32(), 2)),
        (PAIRS, pa.list_(pa.int8(), 2), pa.list_(pa.int64())),
        (PAIRS, pa.list_view(pa.int64()), pa.large_list(pa.int16())),
        ([[None], [], None], pa.list_(pa.null()), pa.list_(pa.string())),
        ([None, None], pa.null(), pa.struct([("x", pa.list_(pa.int8(), 2))])),
        ([None, None], pa.int32(), pa.string()),
        ([None, None], pa.float64(), pa.list_(pa.string())),
        ([NOON, None], pa.timestamp("ns"), pa.timestamp("s")),
        ([INSTANT], pa.timestamp("s", "Asia/Tokyo"), pa.timestamp("us", "America/Lima")),
        ([dt.timedelta(seconds=-3)], pa.duration("ns"), pa.duration("ms")),
        ([dt.time(9, 30)], pa.time64("ns"), pa.time32("s")),
        ([NOON.date()], pa.date32(), pa.date64()),
        ([1.0, None, -0.0], pa.float64(), pa.int8()),
        ([Decimal("1.5")], pa.decimal128(2, 1), pa.decimal256(40, 3)),
        (
            [[("k", 1)], None, []],
            pa.map_(pa.large_string(), pa.int64()),
            pa.map_(pa.string(), pa.int8()),
        ),
    ],
    ids=str,
)
def test_lossless_conversions(tmp_path, values, given, stored):
    empty_table(tmp_path, ("c", stored))
    if pa.types.is_dictionary(given):
        array = pa.array(values * 2, given.value_type).dictionary_encode().cast(given)
    else:
        array = pa.array(values * 2, given)
    array = array.slice(len(values))
    for reader in append(tmp_path, pa.table({"c": array})), lance.dataset(tmp_path):
        column = reader.to_table()["c"]
        assert (column.type, column.to_pylist()) == (stored, values)


def forms(values, *types):
    return [(values, stored, given) for stored in types for given in types if stored != given]


CONVERSIONS = [
    *forms(TEXT, pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())),
    *forms([b"\xff", None], pa.binary(), pa.large_binary()),
    *forms(PAIRS, pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float32(), 2)),
    *forms(TIMES, pa.timestamp("s"), pa.timestamp("us"), pa.timestamp("ns")),
    (TEXT, pa.large_string(), pa.string_view()),
    (TEXT, pa.dictionary(pa.int32(), pa.string()), pa.string_view()),
    (PAIRS, pa.list_(pa.float32(), 2), pa.list_view(pa.float32())),
    ([TEXT, None], pa.list_(pa.string()), pa.large_list_view(pa.string_view())),
    ([{"a": "x"}, None], pa.struct({"a": pa.string()}), pa.struct({"a": pa.large_string()})),
]


@pytest.mark.parametrize(("values", "stored", "given"), CONVERSIONS, ids=lambda v: str(v)[:30])
def test_every_form_of_a_value_appends_to_every_other(values, stored, given, tmp_path):
    ds = pennon.write_dataset({"c": pa.array(values, stored)}, tmp_path)
    ds.insert({"c": pa.array(values, given)})
    for reader in (ds, lance.dataset(tmp_path)):
        assert_same(reader.to_table(), pa.table({"c": pa.array(values * 2, stored)}))


@pytest.mark.parametrize(
    ("good", "bad", "given", "stored"),
    [
        (1, 128, pa.int64(), pa.int8()),
        (1, -1, pa.int64(), pa.uint64()),
        (1, 2**53 + 1, pa.int64(), pa.float64()),
        (1, 2**63 - 1, pa.int64(), pa.float64()),
        (1.0, 1.5, pa.float64(), pa.int64()),
        (1.0, float("nan"), pa.float64(), pa.int64()),
        (float("nan"), 0.1, pa.float64(), pa.float32()),
        (Decimal("1.50"), Decimal("1.55"), pa.decimal128(5, 2), pa.decimal128(5, 1)),
        (1000, -1, pa.timestamp("ns"), pa.timestamp("us")),
        (1, 2**62, pa.timestamp("s"), pa.timestamp("ns")),
        (0, 1, pa.timestamp("s"), pa.date32()),
        (b"ab", b"abc", pa.binary(), pa.binary(2)),
        ([1, 2], [1], pa.list_(pa.int64()), pa.list_(pa.int64(), 2)),
        ([[1]], [[], [2, 999]], pa.list_(pa.list_(pa.int64())), pa.list_(pa.list_(pa.int8()))),
        ([1], [None], pa.list_(pa.int64()), pa.list_(pa.field("item", pa.int64(), False))),
        (
            None,
            {"x": None},
            pa.struct([("x", pa.int8())]),
            pa.struct([pa.field("x", pa.int8(), False)]),
        ),
        (None, 7, pa.int32(), pa.string()),
        ("0" * 32, "not a UUID", pa.string(), pa.uuid()),
        ("{}", "{oops}", pa.string(), pa.json_()),
        ("{}", '{"a": 1, "a": 2}', pa.string(), pa.json_()),
    ],
    ids=str,
)
def test_a_value_that_would_change_names_its_column_and_row(tmp_path, good, bad, given, stored):
    empty_table(tmp_path, ("c", stored))
    batches = [pa.record_batch({"c": pa.array(rows, given)}) for rows in ([good] * 3, [good, bad])]
    before = set(tmp_path.glob("data/*"))
    with pytest.raises((OSError, ValueError), match=r"column 'c(\.x)?', row 4\b"):
        append(tmp_path, batches)
    assert (pennon.dataset(tmp_path).version, set(tmp_path.glob("data/*"))) == (1, before)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"id": ["1"]}, "'id'.*Utf8.*Int64"),
        ({"id": [1], "extra": [1]}, "'extra'"),
        ({"id": [1], "s": [{"z": 1}]}, r"'s\.z'"),
        ({"s": [{"x": 1}]}, "'id' is missing"),
        ({"id": [1], "t": [INSTANT]}, "'t'"),
        ({"id": [1], "v": pa.array([[1, 2, 3]], pa.list_(pa.int8(), 3))}, "'v'.*width 3.*width 2"),
    ],
)
def test_a_wrong_schema_is_refused_before_any_row(tmp_path, data, message):
    fields = ("s", pa.struct([("x", pa.int64())])), ("t", pa.timestamp("us"))
    empty_table(tmp_path, pa.field("id", pa.int64(), False), ("v", pa.list_(pa.int8(), 2)), *fields)
    with pytest.raises((OSError, ValueError), match=message):
        append(tmp_path, pa.table(data).slice(0, 0))


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_columns_may_be_omitted_or_reordered_at_any_depth(tmp_path, version):
    first = {"id": 1, "s": {"x": 1}, "items": [{"a": 1, "b": "x", "c": [0.5]}]}
    pennon.write_dataset([first], tmp_path, data_storage_version=version)
    table = append(tmp_path, [{"items": [{"c": [], "a": 2}], "s": {"x": 2}}]).to_table()
    second = {"id": None, "s": {"x": 2}, "items": [{"a": 2, "b": None, "c": []}]}
    assert table.to_pylist() == [first, second]
    assert lance.dataset(tmp_path).to_table() == table


def test_dictionary_keys_count_only_the_values_in_use(tmp_path):
    empty_table(tmp_path, ("c", pa.dictionary(pa.int8(), pa.string())))
    many = pa.array(map(str, range(300))).dictionary_encode()
    assert append(tmp_path, pa.table({"c": many[298:]})).to_table()["c"].to_pylist() == [
        "298",
        "299",
    ]
    with pytest.raises((OSError, ValueError), match=r"'c', row 128\b"):
        append(tmp_path, pa.table({"c": many}))


@pytest.mark.parametrize("library", ["pandas", "polars", "duckdb"])
def test_frames_append_to_a_table_made_by_pyarrow(tmp_path, library):
    columns = {
        "n": pa.array([1, None], pa.int32()),
        "text": pa.array(["a", None]),
        "label": pa.array(["x", "y"], pa.dictionary(pa.int16(), pa.string())),
        "when": pa.array([NOON, None], pa.timestamp("s")),
        "instant": pa.array([INSTANT, None], pa.timestamp("ms", "Europe/Paris")),
        "day": pa.array([NOON.date(), None]),
        "clock": pa.array([dt.time(9, 30), None], pa.time32("s")),
        "vector": pa.array([[0.5, 1], [2, 3]], pa.list_(pa.float32(), 2)),
        "nested": pa.array([{"tags": ["a", "b"]}, None]),
        "digest": pa.array([b"abcd", None], pa.binary(4)),
        "nothing": pa.nulls(2, pa.string()),
    }
    if library != "pandas":
        columns["key"] = pa.array([bytes(range(16)), None], pa.uuid())
        columns["pairs"] = pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int64()))
    table = pa.table(columns)
    pennon.write_dataset(table, tmp_path)
    frame = {
        "pandas": lambda: pd.DataFrame(table.to_pydict()).astype({"label": "category"}),
        "polars": lambda: pl.from_arrow(table),
        "duckdb": lambda: duckdb.from_arrow(table).project('* REPLACE (NULL AS "nothing")'),
    }[library]()
    appended = append(tmp_path, frame).to_table()
    assert (appended.schema, appended.to_pylist()) == (table.schema, table.to_pylist() * 2)


def test_json_is_stored_as_pylance_stores_it(tmp_path):
    numbers = [0, 255, 256, -128, -129, 2**32, -(2**63), 2**64 - 1, 0.1, 1.0, 1e300, 5e-324]
    values = [{"b": numbers, "a": {"é\n\x01": [None, True, False, {}]}}, "x", 7, [], None]
    texts = pa.array([*map(json.dumps, values), None], pa.json_())
    inside = pa.ListArray.from_arrays(range(7), pa.StructArray.from_arrays([texts], ["j"]))
    table = pa.table({"j": texts, "inside": inside})
    for writer in pennon, lance:
        path = tmp_path / writer.__name__
        writer.write_dataset(table, path)
        read = pennon.dataset(path).to_table()
        assert read.schema == table.schema
        assert read.to_pylist() == lance.dataset(path).to_table().to_pylist()
        assert [json.loads(text) for text in read["j"].to_pylist()[:-1]] == values
        found = lance.dataset(path).to_table(filter="json_exists(j, '$.a')")
        assert found.num_rows == 1

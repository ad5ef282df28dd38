"""What a literal means beside a column: fractions, double quotes and UUIDs."""

import operator
import random
import uuid

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pennon

OPERATORS = {"=": "eq", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


@pytest.mark.parametrize("width", [np.float32, np.float16])
def test_a_fraction_takes_the_width_of_its_column(tmp_path, width):
    x = np.repeat(np.arange(-10, 11) / 10, 10_000).astype(width)
    lists = pa.FixedSizeListArray.from_arrays(x, 1)
    table = pa.table({"x": x, "s": pa.StructArray.from_arrays([x], ["x"]), "l": lists})
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=70_000)
    for text in "0.7", "-0.3", "1e-1":
        for sign, name in OPERATORS.items():
            compare, value = getattr(operator, name), width(text)
            for column in "x", "s.x":
                assert ds.count_rows(f"{column} {sign} {text}") == compare(x, value).sum()
            assert ds.count_rows(f"{text} {sign} x") == compare(value, x).sum()
    for sql, tenths in {
        "x IN (0.1, 0.7)": 2,
        "x NOT IN (0.1, 0.7)": 19,
        "x BETWEEN 0.1 AND 0.7": 7,
        "x IS NOT DISTINCT FROM 0.7": 1,
        "CASE x WHEN 0.7 THEN true ELSE false END": 1,
        "nullif(x, 0.7) IS NULL": 1,
        "array_has(l, 0.7)": 1,
        "abs(x) = 0.7": 2,
        "-x = 0.7": 1,
        "coalesce(x, 0.0) = 0.7": 1,
        "x < 1e300 AND x <> 1e-60": 21,
    }.items():
        assert ds.count_rows(sql) == tenths * 10_000, sql
    ds.delete("x < 0.7")
    assert ds.to_table()["x"].to_numpy().min() == width(0.7)


def test_filters_from_pyarrow_and_duckdb_keep_their_own_meaning(tmp_path):
    table = pa.table({"x": np.repeat(np.arange(11) / 10, 9000).astype(np.float32)})
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=40_000)
    for sign, name in OPERATORS.items():
        for value in 0.7, pa.scalar(0.7, pa.float32()):
            wanted = getattr(operator, name)(pc.field("x"), value)
            assert ds.count_rows(wanted) == len(table.filter(wanted))
        for text in "0.7", "0.7::DOUBLE":
            counts = [f"(SELECT count(*) FROM {t} WHERE x {sign} {text})" for t in ("ds", "copy")]
            engine = duckdb.connect().register("ds", ds)
            engine.from_arrow(table).create("copy")
            assert engine.sql(f"SELECT {' = '.join(counts)}").fetchall() == [(True,)]
    assert ds.count_rows("x < 0.7") == lance.dataset(tmp_path).count_rows("x < 0.7") == 63_000


@pytest.mark.parametrize(
    "sql",
    [
        "n / 100.0",
        "n / 1e2",
        "100.0 / (n + 1)",
        "n * 1.0 / 7",
        "(n + 0.0) / 7",
        "n / -(2 * 1.0)",
        "coalesce(n, 0.0) / 7",
        "greatest(n, 1.0) / 7",
        "CASE WHEN n > 5 THEN n ELSE 1.0 END / 7",
    ],
)
def test_a_whole_number_written_as_a_fraction_divides_as_one(tmp_path, sql):
    table = pa.table({"n": pa.array(range(20_000), pa.int32())})
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=9000)
    expected = [x for (x,) in duckdb.from_arrow(table).select(sql).fetchall()]
    assert ds.to_table({"x": sql})["x"].to_pylist() == expected
    ds.delete(f"abs({sql}) < 0.75")
    assert ds.count_rows() == sum(abs(x) >= 0.75 for x in expected)


@pytest.fixture
def pets(tmp_path):
    rows = {"kind": ["cat", "dog", "name"], "name": ["Tom", "Rex", "kind"], "Two words": [1, 2, 3]}
    return pennon.write_dataset(rows | {"tags": [["a"], ["b"], []]}, tmp_path)


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ('kind = "cat"', [1]),
        ('"cat" = kind', [1]),
        ('"kind" = "dog"', [2]),
        ('kind IN ("cat", "dog")', [1, 2]),
        ('kind BETWEEN "c" AND "d"', [1]),
        ('kind LIKE "d%"', [2]),
        ('upper(kind) <> "CAT"', [2, 3]),
        ('array_has(tags, "b")', [2]),
        ('starts_with(name, "T")', [1]),
        ("\"kind\" = 'name'", [3]),
        ('"Two words" > 2', [3]),
        ('"Two words" IN (1, 2) AND "name" IS NOT NULL', [1, 2]),
    ],
)
def test_double_quotes_are_text_against_a_column_and_a_name_against_a_literal(pets, sql, rows):
    assert pets.to_table(filter=sql)["Two words"].to_pylist() == rows


@pytest.mark.parametrize("sql", ['kind = "name"', 'kind IN ("cat", "name")', '"kind" = "name"'])
def test_double_quotes_that_could_be_either_are_refused(pets, sql):
    with pytest.raises(ValueError, match=r"ambiguous.*'name'.*name"):
        pets.delete(sql)
    with pytest.raises(ValueError, match="ambiguous"):
        pets.update({"kind": '"name"'})
    assert pets.version == 1


def test_uuids_compare_with_their_usual_spelling(tmp_path):
    rng = random.Random(2)
    ids = sorted(uuid.UUID(int=rng.getrandbits(128)) for _ in range(50_000))
    column = pa.array([u.bytes for u in ids], pa.uuid())
    ds = pennon.write_dataset({"n": range(50_000), "u": column}, tmp_path, max_rows_per_file=20_000)
    one = ids[31_000]
    for text in f"'{one}'", f"'{str(one).upper()}'", f"'{one.hex}'", f"UUID '{one}'", f'"{one}"':
        assert ds.to_table(filter=f"u = {text}")["n"].to_pylist() == [31_000]
        assert ds.count_rows(f"u < {text}") == 31_000
        assert ds.count_rows(f"u NOT IN ({text}, '{ids[0]}')") == 49_998
    ds.update({"u": f"'{ids[0]}'"}, f"u = '{one}'")
    assert lance.dataset(tmp_path).to_table()["u"][-1] == column[0]
    for sql in "u = 'abc'", f"u <> '{one}0'", f"u IN ('{one}', 'abc')":
        with pytest.raises(ValueError, match=r"16 bytes|UUID"):
            ds.delete(sql)


@pytest.mark.parametrize("sql", ["b = 'abc'", "b <> ''", "b NOT IN ('ab', 'abc')", "'é!' = b"])
def test_text_that_can_never_equal_a_fixed_size_binary_is_an_error(tmp_path, sql):
    ds = pennon.write_dataset({"b": pa.array([b"ab", b"cd"], pa.binary(2))}, tmp_path)
    with pytest.raises(ValueError, match="never equals a binary of 2"):
        ds.delete(sql)
    assert ds.count_rows("b = 'ab'") == 1

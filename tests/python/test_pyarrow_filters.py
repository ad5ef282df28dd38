"""pyarrow expressions as filters mean what pyarrow computes."""

import functools
import operator
import random
from datetime import date, datetime
from decimal import Decimal

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from filter_rows import WORDS, rows
from pyarrow.compute import field

import pennon
from pennon import _expression

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
NAN = float("nan")
MOMENT = datetime(2024, 3, 2, 7, 30, 0, 250_000)
# pyarrow 21 is no oracle for decimals of different scales: it has 10.02 < 10.015.
FINER_PRICE = Decimal("10.02" if pa.__version__.startswith("21.") else "10.015")
LITERALS = {
    "id": [
        0,
        1500,
        1500.5,
        -1,
        pa.scalar(Decimal("77.5"), pa.decimal128(30, 1)),
        NAN,
        float("inf"),
    ],
    "tiny": [3, 127, 1000, -2.5, pa.scalar(None, pa.int8()), pa.scalar(7, pa.uint8())],
    "huge": [pa.scalar(2**63 + 10, pa.uint64())],
    "real": [0.0, -0.0, 100.25, 3, NAN, float("inf"), float("-inf"), pa.scalar(None, "float64")],
    "single": [0.1, 100.25, 0, NAN, pa.scalar(7.25, pa.float32())],
    "price": [Decimal("10.01"), FINER_PRICE, pa.scalar(70, pa.int8()), 10.01],
    "word": WORDS,
    "category": WORDS,
    "key": ["k" * 100 + "001000", "l"],
    "raw": [b"elm", b"\xff"],
    "flag": [True, False],
    "day": [date(2024, 3, 2), MOMENT],
    "stamp": [MOMENT, MOMENT.replace(microsecond=0), date(2024, 3, 2)],
    "zoned": [pa.scalar(MOMENT, pa.timestamp(unit, "Asia/Tokyo")) for unit in ("ms", "ns")],
    "clock": [pa.scalar(7000, pa.time32("s")), pa.scalar(7_000_000_001, pa.time64("us"))],
    ("place", "x"): [9, 1000],
    ("place", "town"): WORDS,
}
SETS = {
    "tiny": [[1, 2, 1000], [5, None], []],
    "real": [[0.0], [-0.0, 1.25], [NAN], [1.25, float("inf"), None]],
    "word": [["elm", "it's"], ["", None], pa.nulls(1, pa.string())],
    "category": [["alm", None]],
    "key": [["k" * 100 + "000007"]],
    "day": [[date(2024, 3, 2)]],
    "flag": [[True, None]],
}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    table = rows(3000)
    path = tmp_path_factory.mktemp("expressions")
    return pennon.write_dataset(table, path, max_rows_per_file=700), table


def simple_tests():
    for name, literals in LITERALS.items():
        column = field(name)
        yield from (column.is_null(), column.is_valid(), column.is_null(nan_is_null=True))
        for literal in literals:
            yield from (compare(column, literal) for compare in COMPARISONS)
            yield pc.less(pc.scalar(literal), column)
    for name, sets in SETS.items():
        for values in sets:
            yield field(name).isin(values)
            yield pc.is_in(field(name), value_set=pa.array(values), skip_nulls=True)
    for compare in COMPARISONS:
        yield from (compare(field(a), field(b)) for a, b in [("real", "single"), ("id", "gaps")])
    yield from (field("flag"), pc.scalar(True), field("real").is_nan(), pc.is_finite(field("real")))
    yield from (pc.starts_with(field("word"), "al"), pc.match_substring(field("word"), "%"))
    yield from (pc.ends_with(field("word"), "M", ignore_case=True), field("id") * 2 > field("gaps"))
    yield from (pc.utf8_length(field("word")) == 3, field(0) < 5, field("tags").is_null())
    yield from (field("day") < pc.scalar("2024-03-02").cast(pa.date32()), field("place").is_null())


def assert_as_pyarrow(both, expression):
    ds, table = both
    found = ds.to_table(columns=["id"], filter=expression)["id"]
    assert found.equals(table.filter(expression)["id"]), str(expression)


def test_each_test_and_its_negation(both):
    for expression in simple_tests():
        assert_as_pyarrow(both, expression)
        assert_as_pyarrow(both, ~expression)


def test_random_combinations(both):
    r, tests = random.Random(1), list(simple_tests())

    def combined(depth):
        if depth == 0:
            return r.choice(tests)
        a, b = combined(depth - 1), combined(r.randrange(depth))
        return r.choice([a & b, a | b, ~(a & b), ~(a | b), a.is_null() | b])

    for turn in range(200):
        assert_as_pyarrow(both, combined(1 + turn % 3))


def test_most_tests_are_evaluated_without_pyarrow(both):
    exact = [_expression.translate(test, both[1].schema)[1] for test in simple_tests()]
    assert 0.9 < sum(exact) / len(exact) < 1


def test_what_can_be_translated_still_narrows_the_rest(both):
    expression = (field("id") < 100) & (pc.utf8_length(field("word")) == 3)
    tree, exact = _expression.translate(expression, both[1].schema)
    assert (str(tree), exact) == ("(id < 100)", False)
    assert both[0].count_rows(expression) == len(both[1].filter(expression)) > 0


def test_long_chains_and_lists(both):
    chain = functools.reduce(operator.or_, (field("id") == n for n in range(0, 2000, 2)))
    assert both[0].count_rows(chain) == 1000
    assert both[0].count_rows(field("id").isin(range(0, 100_000, 3))) == 1000
    assert_as_pyarrow(both, functools.reduce(lambda e, _: ~e, range(301), field("flag")))


@pytest.mark.parametrize(
    "expression", [field("word") > 1, field("zoned") > MOMENT, field("ID") > 1]
)
def test_what_pyarrow_refuses_is_refused(both, expression):
    with pytest.raises((pa.ArrowException, ValueError)):
        both[0].to_table(filter=expression)


@pytest.mark.parametrize("expression", [field("real") > 3, pc.utf8_length(field("word")) == 3])
def test_delete_and_update_take_any_expression(tmp_path, expression):
    table = rows(500)
    chosen = table.filter(expression)["id"].to_pylist()
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=200)
    assert ds.update({"gaps": "-1"}, expression) == {"num_rows_updated": len(chosen)}
    assert ds.to_table(filter="gaps = -1")["id"].to_pylist() == chosen
    assert ds.delete(expression) == {"num_deleted_rows": len(chosen)}
    assert ds.to_table()["id"].to_pylist() == sorted(set(range(500)) - set(chosen))


def test_default_scan_options_do_not_narrow_a_change(tmp_path):
    pennon.write_dataset({"word": ["elm", "oak", "alder", "ash"]}, tmp_path)
    ds = pennon.dataset(tmp_path, default_scan_options={"limit": 1})
    assert ds.delete(pc.utf8_length(field("word")) == 3) == {"num_deleted_rows": 3}


@pytest.fixture(scope="module")
def large():
    numbers = np.random.default_rng(5).permutation(300_000)
    return pa.table({"id": numbers, "key": pa.array(numbers).cast(pa.string())})


@pytest.mark.parametrize("name", ["id", "key"])
def test_millions_of_keys_are_evaluated_without_pyarrow(tmp_path, large, name):
    ds = pennon.write_dataset(large, tmp_path, max_rows_per_file=70_000)
    keys = pa.array(np.arange(0, 6_000_000, 3)).cast(large[name].type)
    expression = field(name).isin(keys)
    assert _expression.translate(expression, large.schema)[1]
    assert ds.to_table(filter=expression) == large.filter(expression)
    assert ds.delete(~expression) == {"num_deleted_rows": 200_000}
    assert lance.dataset(tmp_path).to_table() == large.filter(expression)


def test_what_only_pyarrow_can_evaluate_is_windowed_and_tried_again(tmp_path, large):
    ds = pennon.write_dataset(large, tmp_path, max_rows_per_file=110_000)
    expression = (pc.utf8_length(field("key")) == 6) & (field("id") < 280_000)
    expected = large.filter(expression)
    assert ds.to_table(filter=expression, offset=50_000, limit=99_999) == expected[50_000:149_999]
    assert ds.scanner(filter=expression).head(3) == expected[:3]
    pennon.dataset(tmp_path).update({"key": "'short'"}, "id % 2 = 0")
    assert ds.delete(expression) == {"num_deleted_rows": 90_000}


@pytest.mark.parametrize("kind", [pa.int64(), pa.string(), pa.binary(), pa.timestamp("ns", "UTC")])
def test_a_merge_of_thousands_of_keys_skips_the_zones_without_any(tmp_path, kind):
    ids = np.arange(1_000_000, 1_400_000)
    keys = pa.array(ids).cast(
        kind if pa.types.is_temporal(kind) or kind == pa.int64() else pa.string()
    )
    table = pa.table({"key": keys.cast(kind), "value": ids})
    ds = pennon.write_dataset(table, tmp_path, max_rows_per_file=100_000)
    source = table[150_000:156_000].take(np.arange(0, 6000, 2))
    ds.io_stats_incremental()
    assert ds.merge_insert("key").when_matched_delete().execute(source)["num_deleted_rows"] == 3000
    merged = ds.io_stats_incremental().read_bytes
    left = ds.to_table(["key"])["key"]
    assert merged < ds.io_stats_incremental().read_bytes / 4
    assert left == table.filter(~field("value").isin(source["value"]))["key"]

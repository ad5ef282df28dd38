"""SQL filters and expressions, against DuckDB."""

import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from filter_rows import WORDS, rows

import pennon

OPERATORS = ["=", "<>", "<", "<=", ">", ">="]


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    """The same rows, some deleted, in Pennon and in a table of DuckDB's own."""
    table = rows(30_000)
    ds = pennon.write_dataset(table, tmp_path_factory.mktemp("filters"), max_rows_per_file=11_000)
    ds.delete("id % 101 = 7")
    duck = duckdb.connect()
    duck.execute("SET TimeZone = 'UTC'; SET threads = 1; SET integer_division = true")
    duck.register("given", table)
    duck.execute("CREATE TABLE t AS SELECT * FROM given WHERE id % 101 <> 7")
    return ds, duck


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


class Filters:
    """Conditions that Pennon and DuckDB both take, with literals in and around the data."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def operand(self):
        """An expression, and a function that gives literals to compare it with."""
        r = self.random

        def around(low, high):
            return lambda: r.choice(["{}", "{}", "{}.5", "{}.0"]).format(r.randint(low, high))

        def moment():
            seconds = r.randint(-100, 31_000) * 60 + r.choice([0, 0, 0.25])
            return datetime(2024, 3, 1) + timedelta(seconds=seconds)

        def floats():
            odd = ["0.0", "-0.0", *(f"CAST('{x}' AS DOUBLE)" for x in ("NaN", "inf", "-inf"))]
            return r.choice([*odd, *(str(r.randint(-40, 30_000) / 4) for _ in range(8))])

        def words():
            return quoted(r.choice(WORDS) + r.choice(["", "", "a"]))

        def keys():
            return quoted("k" * r.choice([0, 100, 100, 100]) + f"{r.randint(0, 30_000):06}")

        return r.choice(
            [
                ("id", around(-10, 31_000)),
                ("tiny", around(-300, 300)),
                ("tiny", around(120, 130)),
                ("huge", lambda: str(2**63 + r.randint(-30_000, 30_000))),
                ("gaps", around(0, 31_000)),
                ("real", floats),
                ("single", floats),
                ("price", lambda: str(Decimal(r.randint(0, 300_000)).scaleb(r.choice([-2, -3])))),
                ("word", words),
                ("category", words),
                ("key", keys),
                ("flag", lambda: r.choice(["true", "false"])),
                ("day", lambda: r.choice(["DATE ", ""]) + quoted(str(moment().date()))),
                ("day", lambda: f"TIMESTAMP '{moment()}'"),
                ("stamp", lambda: f"TIMESTAMP '{moment()}'"),
                ("zoned", lambda: f"TIMESTAMPTZ '{moment()}+02:00'"),
                ("place.x", around(0, 31_000)),
                ("place.town", words),
                ("id % 7 + tiny", around(-130, 130)),
                ("gaps / 3 - id", around(-20_000, 0)),
                ("real * 2", floats),
                ("coalesce(gaps, tiny, 0)", around(-100, 31_000)),
                ("CASE WHEN tiny <> 0 THEN id / tiny ELSE -1 END", around(-500, 500)),
                ("CAST(tiny AS DOUBLE)", floats),
                ("length(word)", around(0, 6)),
                ("upper(word)", words),
                ("array_length(tags)", around(0, 3)),
                ("tags[2]", around(0, 9)),
                ("hour(stamp)", around(0, 23)),
            ]
        )

    def test(self):
        r = self.random
        value, literal = self.operand()
        negated, operator = r.choice(["", "NOT "]), r.choice(OPERATORS)
        listed = [literal() for _ in range(r.choice([1, 3, 20]))] + ["NULL"] * (r.random() < 0.2)
        pattern = r.choice(["a%", "%a", "_l%", "%", "é%", "it's%", "%m%"])
        numbers = ["id", "tiny", "gaps", "real", "single", "huge", "price"]
        return r.choice(
            [
                *[f"{value} {operator} {literal()}"] * 5,
                f"{literal()} {operator} {value}",
                f"{value} {negated}BETWEEN {literal()} AND {literal()}",
                f"{value} {negated}IN ({', '.join(listed)})",
                f"{value} IS {negated}NULL",
                f"{value} IS {negated}DISTINCT FROM {r.choice([literal(), 'NULL'])}",
                f"word {negated}{r.choice(['LIKE', 'ILIKE'])} {quoted(pattern)}",
                f"{r.choice(numbers)} {operator} {r.choice(numbers)}",
                r.choice(["flag", "isnan(real)", "list_contains(tags, 3)", "day < stamp"]),
            ]
        )

    def condition(self, depth):
        r = self.random
        if depth == 0:
            return self.test()
        a, b = self.condition(depth - 1), self.condition(r.randrange(depth))
        truth = r.choice(["TRUE", "NOT TRUE", "FALSE", "NOT FALSE", "NULL"])
        forms = [f"{a} AND {b}", f"{a} OR {b}", f"({a}) AND ({b})", f"NOT (({a}) OR ({b}))"]
        return r.choice([*forms, f"NOT (({a}) AND ({b}))", f"({a}) IS {truth}"])


@pytest.mark.parametrize("seed", range(4))
def test_random_filters_give_the_rows_that_duckdb_gives(engines, seed):
    ds, duck = engines
    filters, sizes = Filters(seed), set()
    for turn in range(120):
        sql = filters.condition(turn % 4)
        expected = duck.sql(f"SELECT id FROM t WHERE {sql} ORDER BY id").to_arrow_table()["id"]
        for pruning in (True, False):
            found = ds.to_table(columns=["id"], filter=sql, use_stats=pruning)["id"]
            assert found.equals(expected), f"{sql}, pruning {pruning}"
        sizes.add(len(expected))
    assert len(sizes) > 60


def test_pruning_saves_most_of_the_bytes(tmp_path):
    scattered = random.Random(0)
    values = [index * 1000 + scattered.randrange(1000) for index in range(300_000)]
    pennon.write_dataset(pa.table({"value": values}), tmp_path)
    read = {}
    for pruning in (True, False):
        ds = pennon.dataset(tmp_path)
        found = ds.to_table(filter="value BETWEEN 5000000 AND 5099999", use_stats=pruning)
        assert found["value"].to_pylist() == values[5000:5100]
        read[pruning] = ds.io_stats_incremental().read_bytes
    assert read[True] * 5 < read[False]


EXPRESSIONS = """
    -id; abs(tiny + id); abs(real); id * 2 - 1; id % 5; price * 2; price + 0.005; price - gaps
    round(price, 1); round(real); round(real, 1); floor(real); ceil(single); sqrt(id); ln(id + 1)
    power(tiny, 2); sign(tiny); greatest(tiny, gaps); least(real, 5); nullif(tiny, 3); isinf(real)
    coalesce(word, 'none'); if(flag, 1, 2.5); CASE tiny WHEN 1 THEN 'a' WHEN 2 THEN word END
    CAST(id AS VARCHAR); CAST(price AS DOUBLE); TRY_CAST(id AS TINYINT); id::DECIMAL(9,2)
    CAST(stamp AS DATE); lower(word); reverse(word); trim(word); trim(LEADING 'a' FROM word)
    rtrim(word, 'am'); substr(word, 2); substring(word FROM 2 FOR 2); left(word, 2); right(word, -1)
    replace(word, 'l', 'LL'); split_part(word, 'l', 2); word || '-' || id; concat(word, gaps)
    strpos(word, 'm'); position('m' IN word); starts_with(word, 'al'); ends_with(word, 'm')
    contains(word, 'l'); starts_with(word, category); regexp_matches(word, '^a.*[ms]$')
    word LIKE '%!%%' ESCAPE '!'; year(day); month(stamp); extract(dow FROM day); week(day)
    date_part('doy', stamp); extract(minute FROM stamp); epoch(stamp); date_trunc('hour', stamp)
    date_trunc('month', stamp); date_trunc('week', stamp); day + 3; day - DATE '2024-03-05'
    stamp + INTERVAL '1 month 2 hours'; day - INTERVAL 36 HOUR; stamp - TIMESTAMP '2024-03-01'
    clock >= '12:00:30'; tags[1]; tags[-1]; len(tags); list_has_any(tags, [1, 2]); [id, gaps]
    lpad(word, 4, 'é-'); rpad(word, 3, '.'); trim(word, 'am'); repeat(word, id % 4 - 1)
    concat_ws(', ', word, gaps, category); concat_ws('', gaps)
    list_has_all(tags, [3, 4]); tags = [3, 4]; place['town']; place IS NULL; raw = 'elm'::BLOB
"""


@pytest.mark.parametrize(
    "sql", [s.strip() for s in EXPRESSIONS.strip().replace("\n", ";").split(";")]
)
def test_expressions_give_the_values_that_duckdb_gives(engines, sql):
    ds, duck = engines
    where = "id % 47 = 0"
    found = ds.to_table(columns={"x": sql}, filter=where)["x"].to_pylist()
    result = duck.sql(f"SELECT {sql} AS x FROM t WHERE {where} ORDER BY id")
    expected = [row[0] for row in result.fetchall()]
    if any(isinstance(value, float) for value in found):
        expected = [None if value is None else float(value) for value in expected]
        expected = pytest.approx(expected, nan_ok=True)
    assert found == expected


def matching(tmp_path, values, data_type, sql):
    ds = pennon.write_dataset(pa.table({"x": pa.array(values, data_type)}), tmp_path)
    return ds.to_table(filter=sql)["x"].to_pylist()


NOON = datetime(2031, 5, 6, 12)
NEW_YORK = pa.timestamp("s", "America/New_York")


@pytest.mark.parametrize(
    ("data_type", "values", "sql", "kept"),
    [
        (pa.int8(), [44, -128, None], "x = 300 OR x < -129", []),
        (pa.uint8(), [0, 255, None], "x > -1 AND x <> 256", [0, 1]),
        (pa.int32(), [2, 3], "x >= 2.000000000000000000001", [1]),
        (pa.int64(), [2**53, 2**53 + 1], "x = 9007199254740993.0", [1]),
        (pa.int64(), [2**63 - 1, None], "x < 1e19 AND x < 9223372036854775808", [0]),
        (pa.float64(), [2.0**53], "x < 9007199254740993", [0]),
        (pa.float32(), [16777216.0, 3e38], "x = 16777217 OR x >= 1e39", []),
        (pa.float32(), [0.1, 0.5], "x IN (0.1, 0.5)", [0, 1]),
        (pa.float32(), [0.1, 0.5], "x = CAST(0.1 AS FLOAT)", [0]),
        (pa.float16(), [0.5, 2.0], "x > 1", [1]),
        (pa.decimal128(5, 2), [Decimal("1.23"), Decimal("1.24")], "x > 1.2300001", [1]),
        (pa.decimal128(5, 2), [Decimal("0.01")], "x = 1e-2 AND x < 1e300", [0]),
        (pa.decimal256(50, 2), [Decimal(10**45), Decimal(1)], "x > 1.001", [0]),
        (pa.timestamp("s"), [NOON], "x = '2031-05-06 12:00:00.25'", []),
        (pa.timestamp("ms"), [NOON], "x < timestamp(3) '2031-05-06T12:00:00.000000001'", [0]),
        (pa.timestamp("ns"), [NOON], "x BETWEEN '0001-01-01' AND DATE '9999-12-31'", [0]),
        (NEW_YORK, [NOON.replace(tzinfo=UTC)], "x = '2031-05-06 08:00:00'", [0]),
        (NEW_YORK, [NOON.replace(tzinfo=UTC)], "x = '2031-05-06T14:00:00+02:00'", [0]),
        (pa.date32(), [date(2031, 5, 6), date(2031, 5, 7)], "x >= '2031-05-06 00:00:01'", [1]),
        (pa.time32("s"), [time(9, 30), time(9, 31)], "x >= '09:30:00.5'", [1]),
        (pa.duration("s"), [timedelta(0), timedelta(hours=2)], "x > INTERVAL '1 hour'", [1]),
        (pa.binary(2), [b"\0\xff", b"ab"], "x = X'00ff' OR x = X'61'", [0]),
        (pa.string_view(), ["a\\", "it's", None], r"x IN ('a\', 'it''s')", [0, 1]),
        (pa.int64(), [3, 8, None], "NOT (x IN (3, 4) AND x IN (8, 9))", [0, 1]),
        (pa.int64(), [3, 8, None], "x NOT IN (3, NULL)", []),
        (pa.int64(), [0, 5, None], "x <> 0 AND 10 / x = 2", [1]),
        (pa.list_(pa.int8()), [[], [None], None], "array_empty(x)", [0]),
        (pa.list_(pa.int8()), [[], [None], None], "NOT array_empty(x)", [1]),
        (pa.null(), [None], "x = 1 OR x IS NULL", [0]),
    ],
)
def test_a_literal_counts_with_its_exact_value(tmp_path, data_type, values, sql, kept):
    stored = pa.array(values, data_type).to_pylist()
    assert matching(tmp_path, values, data_type, sql) == [stored[row] for row in kept]


def test_names_of_any_spelling(tmp_path):
    names = ["Shelf", "shelf", "two words", "back`tick", 'a"b', "user", "date", "interval", "größe"]
    ds = pennon.write_dataset(pa.table({name: [at] for at, name in enumerate(names)}), tmp_path)
    spelled = ["Shelf", '"shelf"', "`two words`", "`back``tick`", '"a""b"', "USER", *names[6:]]
    for at, name in enumerate(spelled):
        assert ds.count_rows(f"{name} = {at}") == 1, name
    with pytest.raises(ValueError, match="single quotes"):
        ds.count_rows('"dry" = 1')


def test_a_bad_filter_is_refused_when_the_scanner_is_made(tmp_path):
    ds = pennon.write_dataset(pa.table({"x": [0]}), tmp_path)
    with pytest.raises(ValueError, match="nope"):
        ds.scanner(filter="nope > 1")


def test_a_deleted_row_cannot_make_an_expression_fail(tmp_path):
    ds = pennon.write_dataset(pa.table({"x": [0, 1, 2, 5]}), tmp_path)
    with pytest.raises(ValueError, match="zero"):
        ds.count_rows("10 / x > 2")
    ds.delete("x = 0")
    assert ds.to_table(columns={"y": "10 / x"}, filter="10 / x > 2")["y"].to_pylist() == [10, 5]
    assert ds.to_table(columns={"y": "10 / x"})["y"].to_pylist() == [10, 5, 2]

"""JSON, hashes, patterns, dates and `random()` in SQL, against pylance on seeded rows."""

import hashlib
import json
import multiprocessing
import random
import uuid
from datetime import date, datetime, time, timedelta

import lance
import numpy as np
import pyarrow as pa
import pytest

import pennon
from pennon.errors import InvalidInputError, UnsupportedError

ROWS = 3000
WORDS = ["", "x", "12", "-7", "1.5", "true", "No", "yes", "on", "é雪", "a b", " 3", "1e3", "null"]
NUMBERS = [0, 1, 2, -3, 2.5, -2.5, 0.1, 2.0, 1e20, 2**63 - 1, 2**64 - 1, -(2**63)]


def document(r, depth=3):
    kind = r.random() * (1 if depth else 0.5) + 0.45 * (depth == 3)
    if kind < 0.5:
        return r.choice([*WORDS, *NUMBERS, None, True, False, 'q"\\\n'])
    if kind < 0.7:
        return [document(r, depth - 1) for _ in range(r.randrange(5))]
    return {key: document(r, depth - 1) for key in r.sample(["a", "b", "0", "c d", "é"], 3)}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    r = random.Random(21)

    def column(make, kind=None):
        return pa.array([None if r.random() < 0.1 else make() for _ in range(ROWS)], kind)

    def moment():
        return datetime(1960, 1, 1) + timedelta(microseconds=r.randrange(3 * 10**15))

    rows = {
        "id": range(ROWS),
        "j": column(lambda: json.dumps(document(r)), pa.json_()),
        "key": column(lambda: r.choice(["a", "b", "0", "1", "z"])),
        "s": column(lambda: "".join(r.choices("aAb é_ß1'-", k=r.randrange(12)))),
        "b": column(lambda: r.randbytes(r.choice([0, 5, 55, 56, 64, 200]))),
        "n": column(lambda: r.randrange(1, 13)),
        "l": column(lambda: r.choices([1, 2, 3, 4, None], k=r.randrange(2, 7))),
        "words": column(lambda: r.choices(WORDS, k=4)),
        "pattern": column(lambda: r.choice(["a+", "(a)(b)?", r"\W", "^"])),
        "at": column(moment),
        "zoned": column(moment, pa.timestamp("us", "America/New_York")),
        "day": column(lambda: moment().date()),
        "clock": column(lambda: moment().time()),
        "span": column(lambda: moment() - moment()),
    }
    path = tmp_path_factory.mktemp("functions")
    return pennon.write_dataset(pa.table(rows), path, max_rows_per_file=1100), lance.dataset(path)


PATHS = ["$", "$.a", "a.b", "$.a.b.a", '$."c d"', '$["é"]', "$.a[0]", "$.a[*]", "$.*", "$.*.a"]
PATHS += ["$.b[last]", "$.b[last-1]", "$.a[0,2]", "$.a[-1]", "$.a[*].b", "$[1]"]
VALUES = [
    *(f"json_{f}(j, '{path}')" for f in ("extract", "exists", "array_length") for path in PATHS),
    *(
        f"json_get{kind}({of})"
        for kind in ("", "_string", "_int", "_float", "_bool")
        for of in ("j, 'a'", "j, key", "json_get(j, 'a'), 'b'", "json_get(j, 'b'), 1")
    ),
    *(f"json_array_contains(j, '$.a', {it})" for it in ("'x'", "12", "2.5", "true", "key", "n")),
    *("md5(s)", "md5(b)", "sha256(s)", "sha256(b)", "initcap(s)", "ascii(s)"),
    "regexp_replace(s, 'a', 'X')",
    "regexp_replace(s, 'A.', '', 'gi')",
    r"regexp_replace(s, '(a)(.)', '\2\1$1 \\2\x', 'g')",
    "regexp_replace(s, pattern, key)",
    "to_char(at, '%Y-%m-%d %H:%M:%S%.f %a %j')",
    "to_char(zoned, '%d %B %H:%M %z')",
    "to_char(day, '%d/%m/%y %H')",
    "to_char(clock, '%I.%M %p')",
    "to_char(span, 'ISO8601')",
    "to_char(at, concat('%Y', key))",
    "make_date(1900 + id, n, n + 15)",
    *(f"array_position({of})" for of in ("l, 3", "l, n", "l, NULL", "l, 1, 3", "words, 'x'")),
    "arrow_cast(l, 'List(Float32)')",
    "arrow_cast(words, 'FixedSizeList(4, Utf8)')",
    "arrow_cast(sha256(s), 'FixedSizeBinary(32)')",
]


@pytest.mark.parametrize("sql", VALUES)
def test_values_are_those_of_pylance(tables, sql):
    ours, theirs = (table.to_table(columns={"v": sql})["v"] for table in tables)
    assert ours.type == (pa.string() if theirs.type == pa.string_view() else theirs.type)
    assert ours.to_pylist() == theirs.to_pylist()


@pytest.mark.parametrize(
    "where",
    [
        "json_get_int(j, 'a') > 1",
        "json_get_string(json_get(j, 'a'), 'b') = 'x' OR json_get_bool(j, 'b')",
        "json_extract(j, '$.a') = '\"x\"'",
        "NOT json_exists(j, '$.a.b') AND json_array_length(j, '$.b') >= 2",
        "json_get(j, 'a') IS NULL",
        "md5(s) < '4' AND array_position(l, 2) = 1",
    ],
)
def test_filters_keep_the_rows_that_pylance_keeps(tables, where):
    ours, theirs = (table.to_table(columns=["id"], filter=where) for table in tables)
    assert ours == theirs
    assert 0 < len(ours) < ROWS


def test_a_run_of_items_is_a_slice(tables):
    """pylance exhausts memory on this path."""
    found = tables[0].to_table(columns={"all": "j", "run": "json_extract(j, '$.a[1 to last]')"})
    for row in found.to_pylist():
        whole = json.loads(row["all"] or "null")
        items = whole.get("a") if isinstance(whole, dict) else None
        run = items[1:] if isinstance(items, list) else []
        assert json.loads(row["run"] or "[]") == (run[0] if len(run) == 1 else run)


def test_updates_and_new_columns_use_them(tmp_path):
    documents = pa.array(['{"n": 4, "in": {"k": [1]}}', '{"n": "5"}', None], pa.json_())
    ids = [uuid.UUID(int=n) for n in range(3)]
    keys = pa.array([it.bytes for it in ids], pa.binary(16))
    ds = pennon.write_dataset(pa.table({"j": documents, "key": keys}), tmp_path)
    vector = "arrow_cast(NULL, 'FixedSizeList(3, Float32)')"
    ds.add_columns({"n": "json_get_int(j, 'n')", "hash": "md5(key)", "v": vector})
    where = f"key = arrow_cast(X'{ids[0].hex}', 'FixedSizeBinary(16)')"
    ds.update({"j": "json_extract(j, '$.in')", "v": "[n, 0, 1]"}, where)
    found = lance.dataset(tmp_path).to_table().sort_by("key")
    assert found["v"].type == pa.list_(pa.float32(), 3)
    assert found.drop_columns("key").to_pydict() == {
        "j": ['{"k":[1]}', '{"n":"5"}', None],
        "n": [4, 5, None],
        "hash": [hashlib.md5(it.bytes).hexdigest() for it in ids],
        "v": [[4, 0, 1], None, None],
    }


def test_json_in_plain_text_is_read_and_guards_spare_other_text():
    ds = pennon.write_dataset({"t": [' { "a" : [ 1 , "\\u00e9" ] } ', "oops"]}, "memory://")
    guarded = "t <> 'oops' AND json_array_contains(t, '$.a', 'é')"
    assert ds.count_rows(guarded) == 1
    with pytest.raises(InvalidInputError, match="not JSON"):
        ds.count_rows("json_exists(t, '$.a')")


@pytest.mark.parametrize(
    ("sql", "error", "words"),
    [
        ("json_extract(s, '$..a')", InvalidInputError, "not a JSON path"),
        ("json_extract(s, '$.a?(@ > 1)')", UnsupportedError, "filter"),
        ("json_get_int(n, 'a')", InvalidInputError, "takes text"),
        ("json_get_int(b, 'a')", InvalidInputError, "not binary JSON"),
        (f"json_extract('{'[' * 40}{']' * 40}', '${'[0,0]' * 39}')", InvalidInputError, "16 MiB"),
        ("regexp_replace(s, '(', '')", InvalidInputError, "unclosed group"),
        ("regexp_replace(repeat(s, 9000), '', repeat(s, 9000), 'g')", InvalidInputError, "16 MiB"),
        ("make_date(2023, 2, 28 + n)", InvalidInputError, "no date 2023-2-29"),
        ("make_date(2023, 1.5, n)", InvalidInputError, "integers"),
        ("to_char(day, '%Q')", InvalidInputError, "cannot be written"),
        ("to_char(clock, '%Y')", InvalidInputError, "cannot be written"),
        ("array_position([n], 1, 0)", InvalidInputError, "count from 1"),
        ("md5(n)", InvalidInputError, "text or bytes"),
        ("random(1)", InvalidInputError, "1 arguments"),
    ],
)
def test_mistakes_are_named(sql, error, words):
    row = {"s": "a", "n": 1, "b": b"{}", "day": date(2024, 1, 1), "clock": time(1)}
    with pytest.raises(error, match=words):
        pennon.write_dataset(row, "memory://").to_table(columns={"v": sql})


@pytest.fixture
def many(tmp_path):
    return pennon.write_dataset({"id": np.arange(40_000)}, tmp_path, max_rows_per_file=10_000)


def test_random_is_drawn_for_each_row_mention_and_call(many):
    draws = [many.to_table(columns={"a": "random()", "b": "random()"}) for _ in range(2)]
    values = np.concatenate([column.to_numpy() for draw in draws for column in draw.columns])
    assert len(np.unique(values)) == len(values)
    counts, _ = np.histogram(values, 10, (0, 1))
    assert counts.sum() == 160_000
    assert abs(counts - 16_000).max() < 1000


@pytest.mark.parametrize(
    ("where", "share"),
    [
        ("random() < 0.25", 0.25),
        ("random() BETWEEN 0.4 AND 0.6", 0.2),
        ("random() < 0.5 AND random() < 0.5", 0.25),
        ("id < random() * 40000", 0.5),
        ("id < 10000 OR random() < 0.2", 0.4),
        ("coalesce(nullif(floor(random() * 2), 0), 1) = 1", 1),
    ],
)
def test_a_random_filter_keeps_its_share_whatever_the_indices(many, where, share):
    many.create_scalar_index("id", "BTREE")
    for count in many.count_rows(where), len(many.to_table(filter=where)):
        assert abs(count / 40_000 - share) < 0.02


def test_random_changes_lose_no_rows(many):
    many.add_columns({"r": "random()"})
    updated = many.update({"r": "2 + random()"}, "random() < 0.5")["num_rows_updated"]
    assert many.count_rows("r >= 2") == updated
    found = many.to_table()
    assert sorted(found["id"].to_pylist()) == list(range(40_000))
    assert len(found["r"].unique()) == 40_000


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_draw_different_numbers(many):
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def draw():
        results.put(many.to_table(columns={"r": "random()"}, limit=1)["r"][0].as_py())

    draw()
    for worker in [context.Process(target=draw) for _ in range(2)]:
        worker.start()
        worker.join()
        assert worker.exitcode == 0
    assert len({results.get() for _ in range(3)}) == 3

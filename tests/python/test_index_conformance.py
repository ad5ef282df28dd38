"""Every kind of index gives what a scan gives, whoever builds it, changes the table and reads."""

import random
import shutil

import duckdb
import lance
import numpy as np
import pytest
from conformance import ENGINES, change_and_update, compactions, indexed_tables, upsert
from index_cases import (
    COLUMNS,
    CONDITIONS,
    FLOATS,
    assert_indexed_equals_scanned,
    create_indices,
    ids,
    rows,
    used,
)

import pennon

ROWS = 30_000
# Each fragment has several pages and zones.
indexed = indexed_tables(rows, ROWS, create_indices)


def touch(ds):
    ds.update({"colour": "'c3'", "key": "'shared/prefix/00077'"}, "id % 70 = 0")
    ds.insert(rows(range(ROWS, ROWS + 50)))


SOME = range(9000, ROWS + 2000, 11)
SET = {"key": "colour", "real": "-real", "colour": "'c3'", "text": "'absent'", "serial": "-1"}
CHANGES = {
    "nothing": lambda ds: None,
    "insert": lambda ds: ds.insert(rows(range(ROWS, ROWS + 5000))),
    "delete": lambda ds: ds.delete("colour = 'c1' OR id >= 20000 OR array_has(labels, 'l9')"),
    "update": lambda ds: ds.update(SET | {"labels": "['l7']"}, "colour = 'c2' OR id % 100 = 0"),
    "update every row": lambda ds: ds.update(SET),
    "update another column": lambda ds: ds.update({"other": "4"}, "inner.n < 300"),
    "upsert": lambda ds: upsert(ds, rows(SOME, 1001)),
    "upsert in place": lambda ds: (
        ds.merge_insert("id")
        .when_matched_update_all()
        .write_mode("rewrite_columns")
        .execute(rows(SOME[:900], 1001).drop_columns(["other", "text"]))
    ),
    "add a column": lambda ds: ds.add_columns({"double": "id * 2"}),
    **compactions(touch),
}
# Whoever built them.
UNUSED_BY_PYLANCE = ["inner.tags", "inner.note", "inner.code"]
KEEPING_COVERAGE = ["nothing", "delete", "add a column", "compact the first", "compact all"]


def check(path):
    assert_indexed_equals_scanned(pennon.dataset(path), lance.dataset(path))


@pytest.mark.parametrize("changer", ENGINES)
@pytest.mark.parametrize("change", CHANGES)
def test_indexed_equals_scanned_after(indexed, change, changer, tmp_path):
    options = {"keeps_coverage": change in KEEPING_COVERAGE}
    path = change_and_update(indexed, tmp_path, changer, CHANGES[change], check, **options)
    for engine in ENGINES.values():
        unused = [column for column in COLUMNS if not used(engine.dataset(path), column)]
        assert unused == ([] if engine is pennon else UNUSED_BY_PYLANCE)


def test_indexed_equals_what_duckdb_finds(indexed):
    ds = pennon.dataset(indexed)
    connection = duckdb.connect()
    connection.register("given", ds.to_table())
    connection.execute("CREATE TABLE t AS FROM given")
    for sql in CONDITIONS + FLOATS:
        theirs = sql.replace("inner.", '"inner".').replace("regexp_like", "regexp_matches")
        expected = connection.sql(f"SELECT id FROM t WHERE {theirs} ORDER BY id").fetchnumpy()["id"]
        assert np.array_equal(ids(ds, sql), expected), sql


def test_any_and_or_and_not_where_each_index_covers_other_fragments(indexed, tmp_path):
    ds, rng = pennon.dataset(shutil.copytree(indexed, tmp_path / "table")), random.Random(1)
    for start in range(ROWS, ROWS + 3000, 1000):
        ds.insert(rows(range(start, start + 1000)))
        names = [f"{column}_idx" for column in rng.sample(sorted(COLUMNS), 4)]
        ds.optimize.optimize_indices(index_names=names, num_indices_to_merge=0)
    changed = rows(range(12_000, 12_100), 5).select(["id", "key", "labels"])
    ds.merge_insert("id").when_matched_update_all().write_mode("rewrite_columns").execute(changed)

    def condition(depth):
        if depth == 0:
            return rng.choice(CONDITIONS + FLOATS)
        terms = [f"({condition(rng.randrange(depth))})" for _ in range(rng.randint(2, 3))]
        return rng.choice(["{}", "{}", "NOT ({})"]).format(
            rng.choice([" AND ", " OR "]).join(terms)
        )

    for sql in (condition(3) for _ in range(200)):
        fragments = rng.choice([None, rng.sample(ds.get_fragments(), 3)])
        scanned = ids(ds, sql, fragments=fragments, use_scalar_index=False)
        assert np.array_equal(ids(ds, sql, fragments=fragments), scanned), sql
        assert ds.scanner(filter=sql, fragments=fragments).count_rows() == len(scanned), sql


@pytest.mark.parametrize("then", ["merge", "compact"])
@pytest.mark.parametrize("keeper", ENGINES)
def test_old_values_that_a_segment_still_holds_are_not_found(indexed, keeper, then, tmp_path):
    """Their fragment has gone to another segment of the same index."""
    ds = pennon.dataset(shutil.copytree(indexed, tmp_path / "table"))
    merge = ds.merge_insert("id").when_matched_update_all().write_mode("rewrite_columns")
    merge.execute(rows(range(10_000, 20_000, 2), 1001))
    ds.optimize.optimize_indices(num_indices_to_merge=0)
    assert ds.stats.index_stats("key_idx")["num_segments"] == 2
    check(ds.uri)
    optimize = ENGINES[keeper].dataset(ds.uri).optimize
    optimize.compact_files() if then == "compact" else optimize.optimize_indices(
        num_indices_to_merge=2
    )
    check(ds.uri)

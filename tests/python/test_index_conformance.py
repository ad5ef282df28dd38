"""Every kind of index gives what a scan gives, whoever builds it, changes the table and reads."""

import random
import shutil

import duckdb
import lance
import numpy as np
import pytest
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
ENGINES = {"pennon": pennon, "pylance": lance}


@pytest.fixture(
    scope="module",
    params=[(builder, ids) for builder in ENGINES for ids in ("addresses", "stable ids")],
    ids=", ".join,
)
def indexed(request, tmp_path_factory):
    """Three fragments, each of several pages and zones, with rows deleted before the build."""
    builder, path = ENGINES[request.param[0]], tmp_path_factory.mktemp("indexed") / "table"
    options = {
        "max_rows_per_file": 10_000,
        "enable_stable_row_ids": request.param[1] != "addresses",
    }
    ds = builder.write_dataset(rows(range(ROWS)), path, **options)
    ds.delete("id % 1000 = 7")
    create_indices(ds)
    return path


def upsert(ds, source, mode="auto", on="id"):
    merge = ds.merge_insert(on).when_matched_update_all().when_not_matched_insert_all()
    merge.write_mode(mode).execute(source)


def compact_first(ds):
    ds.delete("id < 2000")
    assert ds.optimize.compact_files(target_rows_per_fragment=10_000).fragments_removed == 1


def compact_all(ds, **options):
    ds.update({"colour": "'c3'", "key": "'shared/prefix/00077'"}, "id % 70 = 0")
    ds.insert(rows(range(ROWS, ROWS + 50)))
    ds.optimize.compact_files(**options)


def defer_twice(ds):
    ds.delete("id % 5 = 1")
    ds.optimize.compact_files(defer_index_remap=True, target_rows_per_fragment=12_000)
    ds.delete("id % 5 = 2")
    compact_all(ds, defer_index_remap=True)


def restore(ds):
    version = ds.version
    compact_all(ds)
    ds.checkout_version(version).restore()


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
    "compact the first": compact_first,
    "compact all": compact_all,
    "defer remapping": defer_twice,
    "restore": restore,
}
# Whoever built them.
UNUSED_BY_PYLANCE = ["inner.tags", "inner.note", "inner.code"]
KEEPING_COVERAGE = ["nothing", "delete", "add a column", "compact the first", "compact all"]


def check(path):
    assert_indexed_equals_scanned(pennon.dataset(path), lance.dataset(path))


def unindexed(ds):
    return {name: ds.stats.index_stats(f"{name}_idx")["num_unindexed_rows"] for name in COLUMNS}


@pytest.mark.parametrize("changer", ENGINES)
@pytest.mark.parametrize("change", CHANGES)
def test_indexed_equals_scanned_after(indexed, change, changer, tmp_path):
    path = shutil.copytree(indexed, tmp_path / "table")
    ds, other = ENGINES[changer].dataset(path), lance if changer == "pennon" else pennon
    if change == "defer remapping" and ds.has_stable_row_ids and changer == "pylance":
        compact_first(ds)  # It refuses to defer.
    else:
        CHANGES[change](ds)
    check(path)
    assert unindexed(pennon.dataset(path)) == unindexed(lance.dataset(path))
    if changer == "pennon" and change in KEEPING_COVERAGE:
        assert set(unindexed(pennon.dataset(path)).values()) == {0}

    other.dataset(path).optimize.optimize_indices()
    check(path)
    for engine in ENGINES.values():
        ds = engine.dataset(path)
        assert set(unindexed(ds).values()) == {0}
        unused = [column for column in COLUMNS if not used(ds, column)]
        assert unused == ([] if engine is pennon else UNUSED_BY_PYLANCE)
        ds.validate()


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

"""A thorough search of each kind of index equals numpy, whoever builds, changes and reads."""

import shutil

import lance
import pytest
from vector_cases import COLUMNS, assert_searches_equal_numpy, create_indices, rows, used

import pennon

ROWS = 7500
ENGINES = {"pennon": pennon, "pylance": lance}


@pytest.fixture(
    scope="module",
    params=[(builder, ids) for builder in ENGINES for ids in ("addresses", "stable ids")],
    ids=", ".join,
)
def indexed(request, tmp_path_factory):
    builder, path = ENGINES[request.param[0]], tmp_path_factory.mktemp("indexed") / "table"
    options = {"max_rows_per_file": 2500, "enable_stable_row_ids": request.param[1] != "addresses"}
    ds = builder.write_dataset(rows(range(ROWS)), path, **options)
    ds.delete("id % 1000 = 7")
    create_indices(ds)
    return path


def upsert(ds, source, mode="auto"):
    merge = ds.merge_insert("id").when_matched_update_all()
    if mode == "auto":
        merge = merge.when_not_matched_insert_all()
    merge.write_mode(mode).execute(source)


def compact_first(ds):
    ds.delete("id < 600")
    assert ds.optimize.compact_files(target_rows_per_fragment=2500).fragments_removed == 1


def compact_all(ds, **options):
    upsert(ds, rows(range(0, ROWS + 500, 70), 3))
    ds.optimize.compact_files(**options)


def defer_twice(ds):
    ds.delete("id % 5 = 1")
    ds.optimize.compact_files(defer_index_remap=True, target_rows_per_fragment=3000)
    ds.delete("id % 5 = 2")
    ds.optimize.compact_files(defer_index_remap=True)


def restore(ds):
    version = ds.version
    compact_all(ds)
    ds.checkout_version(version).restore()


def merge_segments(ds):
    for start in (ROWS, ROWS + 400):
        ds.insert(rows(range(start, start + 400)))
        ds.optimize.optimize_indices(num_indices_to_merge=0)
    assert ds.stats.index_stats("rq_idx")["num_segments"] == 3


CHANGES = {
    "nothing": lambda ds: None,
    "insert": lambda ds: ds.insert(rows(range(ROWS, ROWS + 1500))),
    "delete": lambda ds: ds.delete("id % 3 != 0 OR id >= 5000"),
    "update another column": lambda ds: ds.update({"other": "4"}, "id % 4 = 0"),
    "upsert": lambda ds: upsert(ds, rows(range(2000, ROWS + 900, 2), 1)),
    "upsert in place": lambda ds: upsert(
        ds, rows(range(2500, 5000, 2), 2).drop_columns(["other"]), "rewrite_columns"
    ),
    "add a column": lambda ds: ds.add_columns({"double": "id * 2"}),
    "compact the first": compact_first,
    "compact all": compact_all,
    "defer remapping": defer_twice,
    "restore": restore,
    "add segments": merge_segments,
}
KEEPING_COVERAGE = ["nothing", "delete", "add a column", "compact the first"]


def check(path):
    assert_searches_equal_numpy(pennon.dataset(path), lance.dataset(path))


def unindexed(ds):
    return {name: ds.stats.index_stats(f"{name}_idx")["num_unindexed_rows"] for name in COLUMNS}


@pytest.mark.parametrize("changer", ENGINES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_search_equals_numpy_after(indexed, change, changer, tmp_path):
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

    merged = {"num_indices_to_merge": 3} if change == "add segments" else {}
    other.dataset(path).optimize.optimize_indices(**merged)
    check(path)
    for engine in ENGINES.values():
        ds = engine.dataset(path)
        assert set(unindexed(ds).values()) == {0}
        assert [name for name in COLUMNS if not used(ds, name)] == []
        ds.validate()

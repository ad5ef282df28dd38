"""An index of text finds what brute force does, scored alike, whoever builds, changes and reads."""

import shutil

import lance
import pytest
from conformance import ENGINES, change_and_update, compactions, indexed_tables, upsert
from text_cases import COLUMNS, Model, assert_best, assert_scores, create_indices, rows, search

import pennon

ROWS = 4500
indexed = indexed_tables(rows, ROWS, create_indices)


def add_segments(ds):
    for start in (ROWS, ROWS + 400):
        ds.insert(rows(range(start, start + 400)))
        ds.optimize.optimize_indices(num_indices_to_merge=0)
    assert ds.stats.index_stats("text_idx")["num_segments"] == 3


def rewrite_and_add_a_segment(ds):
    upsert(ds, rows(range(1500, 3000, 2), 2).drop_columns(["other"]), "rewrite_columns")
    ds.update({"text": "'fresh bax'"}, "id % 9 = 0")
    # pylance would find rows twice in the segments that it leaves so.
    if ds.has_stable_row_ids or isinstance(ds, pennon.LanceDataset):
        ds.optimize.optimize_indices(num_indices_to_merge=0)


CHANGES = {
    "nothing": lambda ds: None,
    "insert": lambda ds: ds.insert(rows(range(ROWS, ROWS + 1500))),
    "delete": lambda ds: ds.delete("id % 3 != 0 OR id >= 3000"),
    "update": lambda ds: ds.update({"text": "'fresh bax'", "tags": "['cax']"}, "id % 9 = 0"),
    "update another column": lambda ds: ds.update({"other": "4"}, "id % 4 = 0"),
    "upsert": lambda ds: upsert(ds, rows(range(1000, ROWS + 900, 2), 1)),
    "upsert in place": lambda ds: upsert(
        ds, rows(range(1500, 3000, 2), 2).drop_columns(["other"]), "rewrite_columns"
    ),
    "add a column": lambda ds: ds.add_columns({"double": "id * 2"}),
    "add segments": add_segments,
    "stale segments": rewrite_and_add_a_segment,
    **compactions(lambda ds: upsert(ds, rows(range(0, ROWS + 500, 70), 3))),
}
KEEPING_COVERAGE = ["nothing", "delete", "add a column", "compact the first"]
QUERIES = [
    *(("match", "bax fresh zub", column) for column in COLUMNS),
    *(("phrase", "cax bax", column) for column in COLUMNS),
    ("match", "dax fax", "text", True),
    ("match", "zup", "text", False, 1, 1),
]


def check(path):
    ours, theirs = pennon.dataset(path), lance.dataset(path)
    model = Model(ours)
    for query in QUERIES:
        found = search(ours, query)
        assert found.keys() == model(query).keys(), query
        assert list(search(ours, query, limit=7).items()) == list(found.items())[:7], query
        if query[2] == "tags" and ours.stats.index_stats("tags_idx")["num_unindexed_rows"]:
            # pylance scores indexed lists and the others on two scales.
            assert search(theirs, query).keys() == found.keys(), query
            continue
        assert_scores(search(theirs, query), found, query)
        assert_best(search(theirs, query, limit=7), found, 7, query)


@pytest.mark.parametrize("changer", ENGINES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_search_equals_brute_force_and_pylance_after(indexed, change, changer, tmp_path):
    options = {"num_indices_to_merge": 3} if change.endswith("segments") else {}
    options["keeps_coverage"] = change in KEEPING_COVERAGE
    path = change_and_update(indexed, tmp_path, changer, CHANGES[change], check, **options)
    for engine in ENGINES.values():
        plan = engine.dataset(path).scanner(full_text_query="bax").explain_plan()
        assert "text_idx" in plan or engine is lance
        assert "FlatMatchQuery" not in plan


def test_old_words_that_pylance_leaves_in_a_segment_are_not_found(indexed, tmp_path):
    ds = lance.dataset(shutil.copytree(indexed, tmp_path / "table"))
    upsert(ds, rows(range(1500, 3000, 2), 2).drop_columns(["other"]), "rewrite_columns")
    ds.optimize.optimize_indices(num_indices_to_merge=0)
    ds = pennon.dataset(ds.uri)
    model = Model(ds)
    for query in QUERIES:
        assert search(ds, query).keys() == model(query).keys(), query
    ds.optimize.optimize_indices()
    check(ds.uri)

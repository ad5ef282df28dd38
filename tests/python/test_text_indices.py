"""The files of an index of text: other layouts, other releases, damage, and what is read."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from lance.file import LanceFileReader
from side_tools import with_pylance
from text_cases import (
    Column,
    Model,
    assert_best,
    assert_scores,
    built,
    has_phrase,
    paragraphs,
    random_queries,
    rows,
    search,
    sentences,
)

import pennon
from pennon.errors import CorruptionError, InvalidInputError, UnsupportedError

QUERIES = [
    ("match", "bax zub", "text"),
    ("match", "bax cax", "text", True),
    ("match", "zup", "text", False, 1, 1),
    ("phrase", "bax bax cax", "text"),
    ("phrase", "dax bax", "text", 2),
]


def texts(values, start=0):
    return pa.table(
        {"id": range(start, start + len(values)), "text": pa.array(values, pa.string())}
    )


def indexed(path, values, engine=pennon, **options):
    ds = engine.write_dataset(texts(values), path)
    ds.create_scalar_index("text", "INVERTED", **{"with_position": True} | options)
    return pennon.dataset(path)


def files(ds, name):
    folders = [Path(ds.uri, "_indices", segment["uuid"]) for segment in ds.list_indices()]
    return sorted(path for folder in folders for path in folder.glob(f"*{name}.lance"))


def plan(ds, text="bax"):
    return ds.scanner(full_text_query=text).explain_plan()


def assert_both_agree(ds, queries=QUERIES):
    for query in queries:
        found, theirs = search(ds, query), lance.dataset(ds.uri)
        assert found
        assert_scores(search(theirs, query), found, query)
        for own in (ds, theirs):
            assert_best(search(own, query, limit=10), found, 10, query)


def test_our_lists_are_those_that_pylance_writes(tmp_path):
    def lists(engine):
        ds = indexed(tmp_path / engine.__name__, sentences(8000, 1), engine, num_workers=1)
        for row in LanceFileReader(str(*files(ds, "invert"))).read_all().to_table().to_pylist():
            best, blocks = row.pop("_max_score"), [block[4:] for block in row.pop("_posting")]
            yield blocks, list(row.values()), best

    for ours, theirs in zip(sorted(lists(pennon)), sorted(lists(lance)), strict=True):
        assert ours[:2] == theirs[:2]
        assert theirs[2] <= ours[2] < theirs[2] * 1.001


@pytest.mark.parametrize(
    "options", [{"format_version": 1}, {"format_version": 3}, {"block_size": 256}], ids=str
)
def test_other_formats_are_searched_and_then_replaced(options, tmp_path):
    ds = indexed(tmp_path, sentences(6000, 2), lance, **options)
    assert "Flat" not in plan(ds)
    assert_both_agree(ds)
    ds.validate()
    ds.insert(texts(sentences(50, 3), 6000))
    ds.optimize.optimize_indices(num_indices_to_merge=0)
    assert [own.index_version for own in ds.describe_indices()[0].segments] == [2]
    assert_both_agree(ds)


def test_a_build_in_little_memory_has_several_partitions_and_the_same_scores(tmp_path):
    ds = pennon.write_dataset(rows(range(20_000)), tmp_path, max_rows_per_file=500)
    seen = []
    options = {"with_position": True, "memory_limit": 0.3, "progress_callback": seen.append}
    ds.create_scalar_index("text", "INVERTED", **options)
    assert len(files(ds, "docs")) > 3 and seen[-1].completed == 20_000
    model = Model(ds)
    for query in random_queries(12, 7):
        assert_best(search(ds, query, limit=20), model(query), 20, query)
    assert_both_agree(ds)


def test_the_same_rows_give_the_same_files_on_any_threads(tmp_path, monkeypatch):
    script = "import pennon, sys; pennon.dataset(sys.argv[1]).create_scalar_index('text', 'FTS')"
    ds, made = pennon.write_dataset(texts(paragraphs()), tmp_path, max_rows_per_file=100), []
    for threads in "15":
        monkeypatch.setenv("PENNON_THREADS", threads)
        subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
        made.append([path.read_bytes() for path in files(pennon.dataset(ds.uri), "")])
    assert made[0] == made[1] and len(made[0]) == 4


@pytest.mark.parametrize("builder", [pennon, lance], ids=["pennon", "pylance"])
@pytest.mark.parametrize("start", ["untrained", "no terms"])
def test_an_empty_index_keeps_its_options(builder, start, tmp_path):
    values = ["Kites"] if start == "untrained" else [None, "", "owl"]
    options = {"stem": False, "custom_stop_words": ["owl"], "train": start != "untrained"}
    ds = indexed(tmp_path, values, builder, **options)
    ds.insert(texts(["the kite owl"], 9))
    for keeper in (None, pennon if builder is lance else lance):
        if keeper:
            keeper.dataset(tmp_path).optimize.optimize_indices()
        for engine in (pennon, lance):
            own = engine.dataset(tmp_path)
            assert [list(search(own, word)) for word in ("kite", "the", "owl")] == [[9], [9], []]


def test_statistics_and_descriptions_are_pylances(tmp_path):
    options = {"language": "German", "max_token_length": None, "custom_stop_words": ["bax"]}
    ours, theirs = (
        indexed(tmp_path / e.__name__, sentences(500, 4), e, **options) for e in (pennon, lance)
    )
    due = lance.dataset(theirs.uri)
    for own in (ours, theirs, lance.dataset(ours.uri)):
        assert (
            own.stats.index_stats("text_idx")["indices"]
            == due.stats.index_stats("text_idx")["indices"]
        )
        assert own.describe_indices()[0].index_type == "Inverted"
        assert own.describe_indices()[0].details["language"] == "German"
    assert (
        lance.dataset(ours.uri).describe_indices()[0].details == due.describe_indices()[0].details
    )


def test_workers_build_segments(tmp_path):
    ds = pennon.write_dataset(texts(sentences(3000, 5)), tmp_path, max_rows_per_file=1000)

    def work(fragment, worker=pennon, **options):
        own, options = worker.dataset(tmp_path), {"with_position": True} | options
        return own.create_index_uncommitted("text", "INVERTED", fragment_ids=[fragment], **options)

    with pytest.raises(UnsupportedError, match="only pylance can commit"):
        ds.commit_existing_index_segments("text_idx", "text", [work(0, lance)])
    with pytest.raises(InvalidInputError, match="tokenizer"):
        ds.commit_existing_index_segments("text_idx", "text", [work(0), work(1, stem=False)])
    merged = ds.merge_existing_index_segments([work(1), work(2)])
    ds.commit_existing_index_segments("text_idx", "text", [work(0), merged])
    assert "Flat" not in plan(ds)
    assert_both_agree(ds)
    segments = [work(fragment, lance, replace=True) for fragment in range(3)]
    lance.dataset(tmp_path).commit_existing_index_segments("text_idx", "text", segments)
    assert_both_agree(pennon.dataset(tmp_path))


OLD_WRITER = """
import json, sys, lance, pyarrow as pa
texts = json.load(sys.stdin)
ds = lance.write_dataset(pa.table({"id": range(len(texts)), "text": texts}), sys.argv[1])
ds.create_scalar_index("text", "INVERTED", with_position=True)
"""
CHANGED = ["the university library", "universe", "added over", "evening", "not add"]


@pytest.mark.parametrize("release", ["0.30.0", "0.39.0", "4.0.0", "8.0.0", "9.0.0", "10.0.0"])
def test_words_are_found_in_indices_that_were_stemmed_differently(release, tmp_path):
    values, first = CHANGED + sentences(3000, 6), tmp_path / "first"
    given = {"input": json.dumps(values), "text": True, "env": with_pylance(release)}
    subprocess.run([sys.executable, "-c", OLD_WRITER, first], check=True, **given)
    ds, is_old = pennon.dataset(first), int(release.split(".")[0]) <= 8
    assert search(lance.dataset(first), "university") == {}
    assert "Flat" not in plan(ds, "university" if is_old else "bax")
    for text, row in {"university": 0, '"university library"': 0, "evening": 3}.items():
        assert row in search(ds, text), text
    assert 2 in search(ds, "added") or release == "10.0.0"
    assert list(search(ds, "over" if is_old else "not")) == [2 if is_old else 4]
    # pylance 15 takes the oldest for one without positions.
    assert_both_agree(ds, QUERIES[:3] if release == "0.30.0" else QUERIES)
    due = Column(range(len(values)), values).words.items()
    assert search(ds, '"bax bax"').keys() == {
        id for id, own in due if has_phrase(own, ["bax"] * 2, 0)
    }

    ds.insert(texts(["universities"], 9000))
    assert search(ds, "university").keys() >= {0, 9000}
    for keeper, merged in [(pennon, 0), (lance, 0), (lance, None)][: 2 + is_old]:
        path = shutil.copytree(first, tmp_path / f"{keeper.__name__}{merged}")
        keeper.dataset(path).optimize.optimize_indices(num_indices_to_merge=merged)
        assert search(pennon.dataset(path), "university").keys() >= {0, 9000}, (keeper, merged)
    if release != "10.0.0":
        assert search(lance.dataset(tmp_path / "pennon0"), "university").keys() == {0, 9000}


OLD_UPDATER = """
import sys, lance, pyarrow as pa
def indexed(name, texts, **options):
    table = pa.table({"id": [0, 1], "text": texts, "other": [0, 0]})
    ds = lance.write_dataset(table, f"{sys.argv[1]}/{name}", **options)
    ds.create_scalar_index("text", "INVERTED")
    return ds
indexed("lists", [["red owl", "red"], ["blue"]])
ds = indexed("in place", ["red kite", "blue"])
ds.merge_insert("id").when_matched_update_all().execute(pa.table({"id": [0], "text": ["red owl"]}))
ds.optimize.optimize_indices()
ds = indexed("stable ids", ["red owl", "kite"], enable_stable_row_ids=True)
ds.update({"text": "''"}, "id = 1")
ds.optimize.optimize_indices()
"""


@pytest.mark.parametrize("release", ["0.39.0", "8.0.0"])
def test_what_old_releases_hold_twice_or_too_long_is_not_found(release, tmp_path):
    command = [sys.executable, "-c", OLD_UPDATER, tmp_path]
    subprocess.run(command, check=True, env=with_pylance(release))
    for name in ("lists", "in place", "stable ids"):
        ds = pennon.dataset(tmp_path / name)
        assert (list(search(ds, "red")), search(ds, "kite")) == ([0], {}), name
        ds.optimize.optimize_indices()
        assert "Flat" not in plan(ds)
        for own in (ds, lance.dataset(ds.uri)):
            assert (list(search(own, "red")), search(own, "kite")) == ([0], {}), name


def test_a_former_stem_does_not_match_in_a_new_index(tmp_path):
    ds = indexed(tmp_path, ["universe", "not even"], lance)
    assert search(ds, "university evening") == {}


@pytest.mark.parametrize(
    ("values", "options", "named"),
    [
        (pa.array(["a_b"]), {"analyzer": "code"}, "code"),
        (
            pa.array([["a"]]),
            {"document_granularity": lance.query.DocumentGranularity.LIST_ELEMENT},
            "each item",
        ),
    ],
)
def test_an_index_that_cannot_be_used_is_named(values, options, named, tmp_path):
    ds = lance.write_dataset(pa.table({"id": [0], "text": values}), tmp_path)
    ds.create_scalar_index("text", "INVERTED", **options)
    ds = pennon.dataset(tmp_path)
    with pytest.raises(UnsupportedError, match=f"text.*{named}"):
        search(ds, "a")
    ds.create_scalar_index("text", "INVERTED", "usable", remove_stop_words=False)
    assert list(search(ds, "a")) == [0]


def test_bad_options_leave_the_table_as_it_was(tmp_path):
    ds = pennon.write_dataset(texts(["a"]), tmp_path)
    for error, text, column, options in [
        (TypeError, "text and lists of text", "id", {}),
        (ValueError, "stemming", "text", {"stemming": True}),
        (ValueError, "no positions", "text", {"base_tokenizer": "ngram", "with_position": True}),
        (UnsupportedError, "block_size", "text", {"block_size": 256}),
        (UnsupportedError, "format_version", "text", {"format_version": 1}),
    ]:
        with pytest.raises(error, match=text):
            ds.create_scalar_index(column, "INVERTED", **options)
    assert ds.latest_version == 1 and not list(tmp_path.glob("_indices/*"))


@pytest.mark.parametrize("name", ["metadata", "tokens", "docs", "invert"])
def test_a_damaged_index_is_named_and_built_again(name, tmp_path):
    ds = indexed(tmp_path, sentences(500, 7), stem=False)
    due, (path,) = search(ds, '"bax cax"'), files(ds, name)
    path.write_bytes(path.read_bytes()[:-9])
    ds = pennon.dataset(tmp_path, session=pennon.Session())
    with pytest.raises(CorruptionError, match=r"text_idx.*damaged"):
        search(ds, "bax")
    ds.optimize.optimize_indices()
    assert search(ds, '"bax cax"') == due
    assert ds.stats.index_stats("text_idx")["indices"][0]["params"]["stem"] is False


def test_changed_bytes_in_pylances_files_give_errors_or_rows(tmp_path):
    ds, rng, errors = indexed(tmp_path, sentences(400, 8), lance), random.Random(1), 0
    for path in files(ds, "") * 60:
        whole = path.read_bytes()
        changed = bytearray(whole)
        for _ in range(1 + len(whole) // 3000):
            changed[rng.randrange(len(whole))] = rng.choice([0, 255, rng.randrange(256)])
        path.write_bytes(changed)
        try:
            own = pennon.dataset(tmp_path, session=pennon.Session())
            for query in QUERIES:
                own.to_table(["id"], full_text_query=built(own, query), limit=5)
            own.prewarm_index("text_idx")
        except (CorruptionError, UnsupportedError, InvalidInputError):
            errors += 1
        path.write_bytes(whole)
    assert errors > 30


def test_a_search_reads_only_its_own_lists_and_only_once(tmp_path):
    size = indexed(tmp_path, paragraphs() * 20).describe_indices()[0].total_size_bytes
    ds = pennon.dataset(tmp_path, session=pennon.Session())

    def bytes_read(text):
        ds.io_stats_incremental()
        assert ds.scanner(full_text_query=text, limit=5).count_rows() == 5
        return ds.io_stats_incremental().read_bytes

    assert bytes_read("exception handler") < size / 4
    assert bytes_read("handler") == 0 < bytes_read('"exception handler"') < size / 20
    ds.prewarm_index("text_idx")
    assert bytes_read('"class definition"') == 0

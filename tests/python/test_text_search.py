"""Queries of text, against brute force and pylance."""

import functools
import operator
import pickle
import random
import shutil

import lance
import pyarrow as pa
import pytest
from text_cases import (
    WORDS,
    Model,
    assert_best,
    assert_scores,
    create_indices,
    paragraphs,
    random_queries,
    rows,
    search,
)

import pennon
from pennon.errors import InvalidInputError, UnsupportedError
from pennon.query import (
    BooleanQuery,
    BoostQuery,
    CombinedFieldsQuery,
    DocumentGranularity,
    MatchQuery,
    MultiMatchQuery,
    Occur,
    PhraseQuery,
)

ROWS = 24_000


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """The same rows, with ever more of them in ever other indices."""
    folder, data = tmp_path_factory.mktemp("texts"), rows(range(ROWS))
    found = {"none": pennon.write_dataset(data, folder / "none", max_rows_per_file=10_000)}
    for name, engine in {"ours": pennon, "pylance's": lance}.items():
        create_indices(engine.dataset(shutil.copytree(folder / "none", folder / name)))
        found[name] = pennon.dataset(folder / name)
    found["in part"] = ds = pennon.write_dataset(data[:9000], folder / "part")
    create_indices(ds)
    ds.insert(data[9000:20_000])
    ds.optimize.optimize_indices(num_indices_to_merge=0)
    ds.insert(data[20_000:])
    return found


@pytest.fixture(scope="module")
def model(tables):
    return Model(tables["none"])


@pytest.fixture
def ds(tables):
    return tables["in part"]


def small(path, texts, **options):
    ds = pennon.write_dataset({"id": range(len(texts)), "text": texts}, path)
    ds.create_scalar_index("text", "INVERTED", **options)
    return ds


@pytest.mark.parametrize("seed", range(4))
def test_random_queries_equal_brute_force_whatever_is_indexed(tables, model, seed):
    rng = random.Random(seed)
    for number, query in enumerate(random_queries(50, seed)):
        name = list(tables)[number % len(tables)]
        found = search(tables[name], query)
        assert_scores(found, model(query), (name, query))
        ranking = list(found.items())
        assert ranking == sorted(ranking, key=lambda row: (-row[1], row[0]))
        for limit, offset in [(1, 0), (10, 0), (rng.randint(0, 300), rng.randint(0, 50))]:
            page = search(tables[name], query, limit=limit, offset=offset)
            assert list(page.items()) == ranking[offset:][:limit], (name, query)


@pytest.mark.parametrize("name", ["ours", "pylance's"])
def test_pylance_gives_the_same_scores(tables, name):
    ours, theirs = tables[name], lance.dataset(tables[name].uri)
    # pylance misses some matches of longer phrases with slop.
    for query in random_queries(80, 9, depth=1, sloppy_words=2):
        found = search(ours, query)
        assert_scores(search(theirs, query), found, query)
        assert_best(search(theirs, query, limit=10), found, 10, query)


@pytest.mark.parametrize(
    "options",
    [
        {"with_position": True},
        {"with_position": True, "base_tokenizer": "whitespace", "stem": False, "lower_case": False},
        {"with_position": True, "base_tokenizer": "icu", "custom_stop_words": ["object", "the"]},
        {"base_tokenizer": "ngram", "min_ngram_length": 3, "max_ngram_length": 4},
        {"base_tokenizer": "raw", "max_token_length": None},
    ],
    ids=lambda options: options.get("base_tokenizer", "simple"),
)
@pytest.mark.parametrize("builder", [pennon, lance], ids=["pennon", "pylance"])
def test_real_text_is_scored_as_pylance_scores_it(builder, options, tmp_path):
    texts, rng = ["", *paragraphs()[:1500]], random.Random(3)
    data = pa.table({"id": range(len(texts)), "text": texts})
    builder.write_dataset(data[:1200], tmp_path).create_scalar_index("text", "FTS", **options)
    ours, theirs = (
        pennon.write_dataset(data[1200:], tmp_path, mode="append"),
        lance.dataset(tmp_path),
    )
    matches = 0
    for text in rng.sample(texts, 12):
        words = (
            text if "raw" in options.values() else " ".join(text.split()[1:][: rng.randint(1, 4)])
        )
        queries = [("match", words, "text"), ("match", words, "text", True)]
        for query in queries + [("phrase", words, "text")] * ("with_position" in options):
            found = search(ours, query)
            assert_scores(search(theirs, query), found, query)
            matches += len(found)
    assert matches >= 20


def test_no_index_gives_what_one_with_stop_words_does(tmp_path):
    texts = [*paragraphs(), "Éclairs and Yaks", "dying skies", "İstanbul ŒUVRE"]
    indexed = small(tmp_path, texts, remove_stop_words=False, with_position=True)
    bare, words = indexed.checkout_version(1), random.Random(4).sample(" ".join(texts).split(), 40)
    for word in [*words, "eclair", "yak", "die", "sky", "oeuvre", "İstanbul"]:
        for query in (MatchQuery(word, "text"), PhraseQuery(f"the {word}", "text")):
            assert search(bare, query) == search(indexed, query), word
    assert len(search(bare, MatchQuery("eclair die oeuvre", "text"))) >= 3


def test_filters_and_fragments_choose_among_rows_and_leave_their_scores(ds, model):
    for query in random_queries(8, 5):
        due = model(query)
        for sql, holds in {
            "other = 3": lambda id: id % 10 == 3,
            "id < 9": lambda id: id < 9,
        }.items():
            passing = {id: score for id, score in due.items() if holds(id)}
            assert_best(search(ds, query, filter=sql, limit=12), passing, 12, query)
            after = search(ds, query, filter=sql, limit=40, prefilter=False)
            assert list(after) == list(filter(holds, search(ds, query, limit=40)))
        later = {id: score for id, score in due.items() if id >= 9000}
        assert_best(search(ds, query, fragments=ds.get_fragments()[1:], limit=9), later, 9, query)


def test_fast_search_leaves_out_what_no_index_covers(ds):
    found = search(ds, "zub", fast_search=True)
    assert found.keys() == {id for id in search(ds, "zub") if id < 20_000}
    assert_scores(search(lance.dataset(ds.uri), "zub", fast_search=True), found)


def test_the_columns_of_a_result(ds):
    theirs, query = lance.dataset(ds.uri), {"query": "zub", "columns": ["text"]}
    for options in [
        {},
        {"columns": ["id"], "with_row_id": True},
        {"columns": ["_score", "id"]},
        {"columns": ["id"], "disable_scoring_autoprojection": True},
    ]:
        ours, due = (
            own.to_table(full_text_query=query, limit=3, **options) for own in (ds, theirs)
        )
        assert ours.schema.equals(due.schema), options
    scanner = ds.scanner({"twice": "_score * 2"}, full_text_query=query, batch_size=100)
    found = pa.Table.from_batches(scanner.to_batches()).to_pydict()
    assert found["twice"] == [2 * score for score in found["_score"]]
    assert scanner.count_rows() == len(found["twice"]) > 100 == len(scanner.head(100))


def test_a_plain_text_is_words_or_one_quoted_phrase(ds, model):
    everywhere = dict.fromkeys(model.columns, 1)
    assert_scores(search(ds, "cax zub"), model(("multi", "cax zub", everywhere, False)))
    assert_scores(
        search(ds, {"query": '"cax bax"', "columns": ["text"]}),
        model(("phrase", "cax bax", "text")),
    )
    assert search(ds, '"cax bax"').keys() == {
        id for c in everywhere for id in model(("phrase", "cax bax", c))
    }
    due = search(ds, "cax zub")
    for text in [
        "cax AND -zub",
        "+cax OR (zub*",
        'cax "zub',
        "cax:zub~ \\",
        "cax\0zub'; --",
        '"cax" zub',
    ]:
        assert search(ds, text) == due, text
    assert search(ds, MatchQuery('"cax zub"', "text")) == search(ds, MatchQuery("cax zub", "text"))
    for text in ["", '"', '""', "the of", "?!"]:
        assert search(ds, text) == {}


def test_a_stop_word_in_a_phrase_is_a_hole_that_any_word_fills(tmp_path):
    texts = ["king of spain", "king spain", "the king in Spain", "king visits spain", "spain king"]
    ds = small(tmp_path, texts, with_position=True)
    assert sorted(search(ds, '"the kings of Spain"')) == [0, 2, 3]
    assert sorted(search(ds, PhraseQuery("king spain", "text", slop=1))) == [0, 1, 2, 3]


def test_a_fuzzy_query_keeps_its_nearest_terms(tmp_path):
    texts = ["water", "later", "wader", "wat", "wäter", "水water", "eaten", "zoo"]
    ds = small(tmp_path, texts, stem=False, ascii_folding=False)

    def found(text, **options):
        return sorted(search(ds, MatchQuery(text, "text", **options)))

    assert found("water", fuzziness=1) == found("water", fuzziness=None) == [0, 1, 2, 4, 5]
    assert found("waterr", fuzziness=None) == [0, 1, 2, 4, 5]
    assert found("zo", fuzziness=None) == found("awter", fuzziness=1) == []
    assert found("water", fuzziness=2, max_expansions=1) == [0]
    assert found("water zo", fuzziness=2, max_expansions=3) == [0, 1, 7]
    assert found("wäter", fuzziness=2, prefix_length=2) == [4]
    assert found("x", fuzziness=10**9) == list(range(8))


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("我们在北京的大学学习自然语言处理", "北京"),
        ("東京の図書館で本を読んだ", "図書館"),
        ("ภาษาไทยไม่มีช่องว่างระหว่างคำ", "ไทย"),
    ],
)
def test_languages_without_spaces_are_searched(text, word, tmp_path):
    ds = small(tmp_path, ["other", text], base_tokenizer="icu")
    ds.insert({"id": [2], "text": [text]})
    for own in (ds, lance.dataset(tmp_path)):
        assert sorted(search(own, word)) == [1, 2]


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["Red Kites", None, "owl"], pa.large_string()),
        pa.array(["Red Kites", None, "owl"], pa.string_view()),
        pa.array([["Red", None, "Kites"], None, []], pa.large_list(pa.large_string())),
        pa.array(["Red Kites", None, "owl"]).dictionary_encode(),
    ],
    ids=lambda values: str(values.type),
)
def test_each_type_of_text(values, tmp_path):
    ds = pennon.write_dataset(pa.table({"id": range(3), "a b": values}), tmp_path)
    assert list(search(ds, PhraseQuery("red kite", "a b"))) == [0]
    if not pa.types.is_dictionary(values.type):
        ds.create_scalar_index("a b", "INVERTED", with_position=True)
        assert list(search(ds, '"red kite"')) == [0]


@pytest.mark.parametrize("builder", [None, pennon, lance], ids=["none", "pennon", "pylance"])
def test_a_field_within_lists_of_structs_is_one_text(builder, tables, model, tmp_path):
    flat = tables["none"].to_table(["id", "tags"])
    pages = [
        tags and [tag and {"n": 1, "line": tag, "lines": [tag, None]} for tag in tags]
        for tags in flat["tags"].to_pylist()
    ]
    data = pa.table({"id": flat["id"], "pages": pages})
    pennon.write_dataset(data, tmp_path, max_rows_per_file=10_000)
    for column in ("pages.line", "pages.lines"):
        if builder:
            builder.dataset(tmp_path).create_scalar_index(column, "INVERTED", with_position=True)
        for engine in [pennon, lance][: 1 + bool(builder)]:
            for kind, text in [("match", "zub vob"), ("phrase", "cax bax")]:
                found = search(engine.dataset(tmp_path), (kind, text, column))
                assert_scores(found, model((kind, text, "tags")))
    ds = pennon.dataset(tmp_path)
    assert [index["name"] for index in ds.list_indices()][:1] == ["pages.line_idx"] * bool(builder)
    assert not builder or "Flat" not in ds.scanner(full_text_query="zub").explain_plan()


def test_long_chains_stay_flat_and_queries_pickle(ds, model):
    chain = functools.reduce(operator.or_, (MatchQuery(word, "text") for word in WORDS[40:]))
    due = model(("match", " ".join(WORDS[40:]), "text"))
    assert_best(search(ds, pickle.loads(pickle.dumps(chain)), limit=10), due, 10)
    a, b, c = (MatchQuery(word, "text") for word in ("bax", "zub", "dax"))
    assert search(ds, (a | b) & c & a).keys() == model(("match", "bax dax", "text", True)).keys()


def test_bad_queries_are_errors(tables, tmp_path):
    word, plain = MatchQuery("a", "text"), small(tmp_path, ["a b"])
    deep = functools.reduce(lambda query, _: BoostQuery(query, word), range(200), word)
    for error, text, query in [
        (InvalidInputError, "only text.*int64", MatchQuery("a", "id")),
        (InvalidInputError, "nope", MatchQuery("a", "nope")),
        (InvalidInputError, "with_position", PhraseQuery("a b", "text")),
        (InvalidInputError, "boost must be", MatchQuery("a", "text", boost=float("nan"))),
        (InvalidInputError, "negative_boost", BoostQuery(word, word, negative_boost=-1)),
        (InvalidInputError, "combined column", CombinedFieldsQuery("a", ["text"], boosts=[0.5])),
        (InvalidInputError, "must or should", BooleanQuery([(Occur.MUST_NOT, word)])),
        (ValueError, "64 deep", deep),
        (TypeError, "a text query is", 7),
        (TypeError, "column", {"query": "a", "column": "text"}),
    ]:
        with pytest.raises(error, match=text):
            search(plain, query)
    with pytest.raises(ValueError, match="no INVERTED index"):
        search(tables["none"], "bax")
    with pytest.raises(ValueError, match="as many boosts"):
        MultiMatchQuery("a", ["text"], boosts=[1, 2])
    with pytest.raises(UnsupportedError, match="document_granularity"):
        MatchQuery("a", "text", document_granularity=DocumentGranularity.LIST_ELEMENT)

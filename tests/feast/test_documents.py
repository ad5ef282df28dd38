"""`retrieve_online_documents_v2`, against numpy and pylance."""

import lance
import numpy as np
import pytest
from feast import Field
from feast import types as t
from feast.filter_models import ComparisonFilter, CompoundFilter
from online import ITEM, PENNON, feature_store, frame, view_of

from pennon.errors import InvalidInputError

ROWS, WIDTH = 12_000, 16
FEATURES = ["items:text", "items:year", "items:vector"]


def documents(metric=None):
    vector = Field(
        name="vector",
        dtype=t.Array(t.Float32),
        vector_index=True,
        vector_length=WIDTH,
        vector_search_metric=metric,
    )
    return view_of([vector, Field(name="text", dtype=t.String), Field(name="year", dtype=t.Int64)])


class Corpus:
    """Written in parts, of which the last replaces some documents and is in no index."""

    def __init__(self, folder, metric=None):
        self.store, random = feature_store(folder), np.random.default_rng(5)
        self.store.apply([ITEM, documents(metric)])
        self.vectors, self.texts = np.zeros((ROWS, WIDTH), np.float32), np.empty(ROWS, object)
        parts = [*np.split(random.permutation(ROWS), [500, 8_000]), np.arange(0, ROWS, 40)]
        for second, ids in enumerate(parts):
            self.vectors[ids] = random.normal(size=(len(ids), WIDTH))
            self.texts[ids] = [" ".join(f"w{n}" for n in random.zipf(1.3, 8)) for _ in ids]
            columns = {"vector": list(self.vectors[ids]), "text": self.texts[ids], "year": ids % 50}
            self.store.write_to_online_store("items", frame(ids, second, **columns))
        self.table = lance.dataset(folder / "online/test/items.lance")

    def search(self, k=10, **query):
        found = self.store.retrieve_online_documents_v2(FEATURES, k, **query).to_dict()
        ids = found.get("id", [])
        assert (
            found["text"] == list(self.texts[ids]) and found["vector"] == self.vectors[ids].tolist()
        )
        assert found.get("_rank", []) == list(range(1, len(ids) + 1))
        return found


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(tmp_path_factory.mktemp("documents"))


@pytest.mark.parametrize("metric", ["L2", "COSINE", "IP"])
def test_the_nearest_documents_come_first_with_their_own_values(tmp_path, metric):
    corpus, hits = Corpus(tmp_path, metric), 0
    vectors = corpus.vectors
    for query in vectors[:800:40] + 0.1:
        distances = {
            "L2": np.linalg.norm(vectors - query, axis=1),
            "COSINE": 1 - vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query),
            "IP": 1 - vectors @ query,
        }[metric]
        found = corpus.search(query=query.tolist())
        assert found["distance"] == pytest.approx(distances[found["id"]], abs=1e-3)
        assert found["distance"] == sorted(found["distance"])
        hits += len(set(found["id"]) & set(np.argsort(distances)[:10]))
    assert hits >= 180
    kinds = {index.field_names[0]: index.index_type for index in corpus.table.describe_indices()}
    assert kinds.keys() == {"_key", "vector", "text"} and "IVF" in kinds["vector"]


def test_words_find_exactly_the_documents_that_have_them(corpus):
    found = corpus.search(ROWS, query_string="w17")
    assert sorted(found["id"]) == [
        n for n, text in enumerate(corpus.texts) if "w17" in text.split()
    ]
    assert found["text_rank"] == sorted(found["text_rank"], reverse=True)
    phrase = corpus.search(ROWS, query_string='"w3 w4"')["id"]
    assert sorted(phrase) == [n for n, text in enumerate(corpus.texts) if " w3 w4 " in f" {text} "]
    assert corpus.search(query_string="absent")["text"] == []


def test_both_together_fuse_the_two_rankings(corpus):
    query, fused = {"query": corpus.vectors[3].tolist(), "query_string": "w17 w23"}, {}
    for side in query:
        for rank, id in enumerate(corpus.search(50, **{side: query[side]})["id"]):
            fused[id] = fused.get(id, 0) + 1 / (61 + rank)
    found = corpus.search(**query)
    assert [fused[id] for id in found["id"]] == sorted(fused.values(), reverse=True)[:10]
    assert any(found["text_rank"]) and any(found["distance"])


def test_the_best_are_chosen_among_the_rows_that_pass_a_filter(corpus):
    def compare(type, key, value):
        return ComparisonFilter(type=type, key=key, value=value)

    years = CompoundFilter(
        type="or", filters=[compare("lt", "year", 1.5), compare("eq", "year", 7)]
    )
    filters = CompoundFilter(type="and", filters=[years, compare("nin", "id", [0, 1])])
    found = corpus.search(ROWS, query=[0.0] * WIDTH, filters=filters)
    assert sorted(found["id"]) == [n for n in range(2, ROWS) if n % 50 in (0, 1, 7)]
    assert not corpus.search(query_string="w1", filters=compare("eq", "text", "' OR 1=1 --"))[
        "text"
    ]
    for bad in compare("eq", "absent", 1), compare("gt", "year", "x"), compare("in", "text", "w1"):
        with pytest.raises(InvalidInputError, match=repr(bad.key)):
            corpus.search(query_string="w1", filters=bad)


@pytest.mark.parametrize("indexed", [False, True])
def test_a_view_without_vectors_is_searched_by_text_alone(tmp_path, indexed):
    store = feature_store(tmp_path, PENNON | {"text_search_enabled": indexed})
    store.apply([ITEM, view_of({"title": t.String, "body": t.String})])

    def search(**query):
        return store.retrieve_online_documents_v2(["items:title"], 5, **query).to_dict()["title"]

    assert search(query_string="tide") == []
    store.write_to_online_store(
        "items", frame([1, 2], title=["Tides", "Flags"], body=["x", "pennant"])
    )
    assert (search(query_string="tide"), search(query_string="pennant")) == (["Tides"], ["Flags"])
    assert (
        len(lance.dataset(tmp_path / "online/test/items.lance").describe_indices())
        == 1 + 2 * indexed
    )
    with pytest.raises(InvalidInputError, match="vector_index"):
        search(query=[1.0])

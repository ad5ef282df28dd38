"""`search` and `pennon search`: by text, by vector, and by both."""

import json
import re
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from test_command import COMMAND, on_terminal, run
from text_cases import Model, rows
from vector_cases import distances, points

import pennon
from pennon.query import PhraseQuery

ROWS = 12_000
VECTORS = points(ROWS, 16, 1)


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    data = rows(range(ROWS)).append_column(
        "vector", pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 16)
    )
    ds = pennon.write_dataset(
        data[:10_000], tmp_path_factory.mktemp("both"), max_rows_per_file=5000
    )
    ds.create_scalar_index("text", "INVERTED", with_position=True)
    ds.create_index("vector", metric="cosine")
    ds.insert(data[10_000:])
    return ds


@pytest.mark.parametrize(
    ("k", "offset", "sql"), [(10, 0, None), (7, 5, "other = 3"), (200, 0, "other < 5")]
)
def test_both_rankings_are_fused_by_reciprocal_rank(ds, k, offset, sql):
    passing, q = ds.to_table(["id"], sql)["id"].to_pylist(), VECTORS[3] + 0.1
    scores, far = Model(ds)(("match", "zub vob", "text")), distances(VECTORS, q, "cosine")
    depth, fused = max(50, 2 * (k + offset)), {}
    by_text = sorted(scores.keys() & passing, key=lambda id: (-round(scores[id], 9), id))[:depth]
    by_vector = sorted(passing, key=far.__getitem__)[:depth]
    for ranking in (by_text, by_vector):
        for rank, id in enumerate(ranking, 1):
            fused[id] = fused.get(id, 0) + 1 / (60 + rank)
    due = sorted(fused, key=lambda id: (-fused[id], id))[offset:][:k]

    found = ds.search("zub vob", q, filter=sql, k=k, offset=offset, columns=["id"], recall=1)
    assert found.column_names == ["id", "_distance", "_score", "_relevance_score"]
    assert found["id"].to_pylist() == due
    sides = [(far, by_vector), (scores, by_text), (fused, due)]
    for column, (values, ranking) in zip(found.columns[1:], sides, strict=True):
        assert column.is_valid().to_pylist() == [id in ranking for id in due]
        own = [values[id] for id in due if id in ranking]
        assert column.drop_null().to_pylist() == pytest.approx(own, abs=1e-5)


def test_either_alone_is_the_search_that_a_scan_gives(ds):
    options, q = {"filter": "other = 1", "columns": ["id"]}, VECTORS[9]
    for text in ("zub", '"bax cax"', PhraseQuery("cax bax", "tags")):
        assert ds.search(text=text, k=4, **options) == ds.to_table(
            full_text_query=text, limit=4, **options
        )
    assert ds.search(vector=q, **options) == ds.to_table(
        nearest={"column": "vector", "q": q}, **options
    )
    assert ds.search("absent", q, k=1)["id"].to_pylist() == [9]
    assert ds.search("zub").column_names == [*ds.schema.names, "_score"]


def test_columns_are_chosen_where_that_is_plain(tmp_path):
    vectors = np.eye(2, dtype="float32")
    ds = pennon.write_dataset(
        {"id": [0, 1], "a": ["Kites", "x"], "b": ["y", "kite"], "v": vectors}, tmp_path
    )
    assert len(ds.search("kite")) == 2
    assert ds.search("kite", text_columns=["b"])["id"].to_pylist() == [1]
    ds.add_columns({"w": "v"})
    for text, arguments in [
        ("text=, vector= or both", {}),
        (r'which column.*"v", "w"', {"vector": [1, 0]}),
        ("not a batch", {"text": "a", "vector": vectors, "vector_column": "v"}),
        ("k must be", {"text": "a", "k": 0}),
        ("with vector=", {"text": "a", "metric": "dot"}),
    ]:
        with pytest.raises(ValueError, match=text):
            ds.search(**arguments)
    ds.create_index("w")
    assert ds.search(vector=[0, 1], k=1)["id"].to_pylist() == [1]


def test_the_command_gives_the_same_rows(ds):
    def found(*arguments):
        lines = run(
            "search", ds.uri, *arguments, "--where", "other = 3", "-k", 6, "-c", "id", "--json"
        )
        return [json.loads(line)["id"] for line in lines.splitlines()]

    def due(**query):
        return ds.search(**query, filter="other = 3", k=6)["id"].to_pylist()

    q = (-abs(VECTORS[5])).tolist()
    assert found("zub vob") == found("--text", "-zub vob") == due(text="zub vob")
    assert found("--vector", ",".join(map(str, q))) == due(vector=q)
    assert found('"bax cax"', "--vector", json.dumps(q)) == due(text='"bax cax"', vector=q)
    assert "\x1b" not in run("search", ds.uri, "zub")
    for arguments, code, text in [([], 2, "required"), (["--vector", "1,x"], 4, "not a number")]:
        done = subprocess.run(
            [*COMMAND, "search", ds.uri, *arguments], capture_output=True, text=True
        )
        assert done.returncode == code and text in done.stderr


def test_a_terminal_shows_the_matching_words_marked_and_no_escape_of_the_text(tmp_path):
    texts = ["é" * 500 + " Two red\x1b[2J KITES, one kite " + "水" * 500, "an owl"]
    pennon.write_dataset({"id": [7, 8], "text": texts}, tmp_path)
    run("index", "create", tmp_path, "text", "--type", "inverted")
    shown = on_terminal("search", tmp_path, "the kite", "--columns", "id")
    assert re.findall(r"\x1b\[4m(.*?)\x1b\[0m", shown) == ["KITES", "kite"]
    assert "1. id: 7" in shown and "\x1b[2J" not in shown and len(shown) < 300
    assert "id: 7" in on_terminal("search", tmp_path, '"one kite"')
    assert "no rows match" in on_terminal("search", tmp_path, '"kite two"')

"""Text search beside pylance and tantivy: `python benchmarks/text.py`.

The rows are the paragraphs of the GNU Collaborative International Dictionary of English, from
Debian's `dict-gcide`. Indices have positions and stop words. Queries are runs of words from the
text, asked one at a time for their ten best rows. Times are medians in milliseconds, with the
index in memory; the engines take turns, so that all meet the same noise. The Lance engines return
a table of ids and scores, and tantivy bare numbers. Last, ten times the rows are indexed in a
process whose peak memory is measured on Linux.
"""

import importlib
import multiprocessing
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from corpora import dictionary
from vectors import peak

import pennon

OPTIONS: dict[str, Any] = {"with_position": True, "remove_stop_words": False}
SHAPES = {"1 word": 1, "4 words, any": 4, "2 words, all": 2, "phrase": 2, "1 word, fuzzy": 1}
Search = Callable[[list[str]], Any]


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def report(label: str, cells: list[float | None]) -> None:
    print(f"{label:18}" + "".join(" " * 12 if it is None else f"{it:12.3f}" for it in cells))


def medians(searches: list[Search], queries: list[list[str]]) -> list[float | None]:
    times: list[list[float]] = [[] for _ in searches]
    for _ in range(5):
        for own, search in zip(times, searches, strict=True):
            own += [seconds(partial(search, words)) for words in queries]
    return [1e3 * statistics.median(own[len(queries) :]) for own in times]


def lance_search(engine: Any, dataset: Callable[[], Any], shape: str) -> Search:
    query = importlib.import_module(f"{engine.__name__}.query")
    make = {
        "2 words, all": partial(query.MatchQuery, operator=query.FullTextOperator.AND),
        "phrase": query.PhraseQuery,
        "1 word, fuzzy": partial(query.MatchQuery, fuzziness=1),
    }.get(shape, query.MatchQuery)
    return lambda words: dataset().to_table(
        ["id", "_score"], full_text_query=make(" ".join(words), "text"), limit=10
    )


def tantivy_search(index: Any, shape: str) -> Search:
    searcher, joint = index.searcher(), " AND " if shape == "2 words, all" else " "
    form = '"{}"' if shape == "phrase" else "{}"
    fuzzy = {"text": (False, 1, False)} if shape == "1 word, fuzzy" else {}
    parse = partial(index.parse_query, default_field_names=["text"], fuzzy_fields=fuzzy)
    return lambda words: searcher.search(parse(form.format(joint.join(words))), 10, count=False)


def compare(texts: list[str], folder: Path) -> None:
    import lance
    import tantivy

    table, engines = pa.table({"id": np.arange(len(texts)), "text": texts}), [pennon, lance]
    ours, theirs = (own.write_dataset(table, folder / own.__name__) for own in engines)
    built = [
        seconds(partial(ds.create_scalar_index, "text", "INVERTED", **OPTIONS))
        for ds in (ours, theirs)
    ]
    (folder / "tantivy").mkdir()
    schema = tantivy.SchemaBuilder().add_text_field("text", tokenizer_name="en_stem").build()
    index = tantivy.Index(schema, path=str(folder / "tantivy"))

    def fill() -> None:
        writer = index.writer()
        for text in texts:
            writer.add_document(tantivy.Document(text=text))
        writer.commit()
        writer.wait_merging_threads()

    print(
        f"{len(texts):<18,}"
        + "".join(f"{it:>12}" for it in ("pennon", "on theirs", "pylance", "tantivy"))
    )
    report("build, seconds", [built[0], None, built[1], seconds(fill)])
    sizes = [megabytes(folder / name) for name in ("pennon/_indices", "lance/_indices", "tantivy")]
    report("megabytes", [sizes[0], None, *sizes[1:]])
    index.reload()
    runs = (text.split()[2:6] for text in random.Random(0).sample(texts, 40_000))
    runs = (run for run in runs if all(len(w) > 3 and w.isalpha() and w.islower() for w in run))
    queries, pairs = (
        list(runs)[:100],
        [(pennon, ours.uri), (pennon, theirs.uri), (lance, theirs.uri)],
    )
    for shape, length in SHAPES.items():
        opened = [(engine, engine.dataset(uri)) for engine, uri in pairs]
        searches = [lance_search(engine, lambda ds=ds: ds, shape) for engine, ds in opened]
        asked = [words[:length] for words in queries]
        for words in asked if shape != "1 word, fuzzy" else []:
            scores = [search(words)["_score"].to_numpy() for search in searches]
            if not all(np.allclose(own, scores[-1], rtol=1e-4) for own in scores):
                raise SystemExit(f"the scores differ for {words}")
        report(shape, medians([*searches, tantivy_search(index, shape)], asked))
    fresh = lambda own, uri: own.dataset(uri, session=own.Session())  # noqa: E731
    searches = [lance_search(own, partial(fresh, own, uri), "any") for own, uri in pairs]
    report("open + 4 words", medians(searches, queries[:20]))
    bare = pennon.dataset(ours.uri, version=1), lance.dataset(ours.uri, version=1)
    searches = [
        lance_search(own, lambda ds=ds: ds, "any") for own, ds in zip(engines, bare, strict=True)
    ]
    times = medians(searches, queries[:2])
    report("4 words, no index", [times[0], None, times[1]])


def large_build(uri: Path) -> str:
    taken = seconds(lambda: pennon.dataset(uri).create_scalar_index("text", "INVERTED", **OPTIONS))
    return f"built in {taken:.1f} s, {peak()}"


def large(texts: list[str], uri: Path) -> None:
    """Each copy has its letters shifted further, so that it brings terms of its own."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    shifts = (str.maketrans(letters, letters[n:] + letters[:n]) for n in range(10))
    pennon.write_dataset(
        (pa.table({"text": [it.translate(by) for it in texts]}) for by in shifts), uri
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        print(f"{10 * len(texts):,} rows: {process.submit(large_build, uri).result()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        paragraphs = [" ".join(own.split()) for own in dictionary()]
        compare(paragraphs, Path(scratch))
        large(paragraphs, Path(scratch, "large"))

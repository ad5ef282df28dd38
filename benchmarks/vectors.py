"""Vector search beside pylance and faiss: `python benchmarks/vectors.py [--chart FILE]`.

It needs Debian's `dataset-fashion-mnist` and `dict-gcide`, and fetches BERT from Hugging Face.
`images` are the 60,000 of Fashion-MNIST (Zalando Research), by L2. `definitions` are paragraphs of
the GNU Collaborative International Dictionary of English, by cosine; each is the sum of BERT's
embeddings of its tokens, weighted by their rarity.

Two hundred vectors are held out as queries, and asked one at a time for their ten nearest. Times
are medians in milliseconds, with the index in memory. The Lance engines return a table of ids and
distances, and faiss, which holds all the vectors in memory, two arrays. Last comes a large table of
random clusters, whose peak memory is measured on Linux.
"""

import argparse
import importlib
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from corpora import dictionary, fashion

import pennon

K, QUERIES = 10, 200
KINDS = ["IVF_RQ", "IVF_SQ", "IVF_PQ", "IVF_HNSW_SQ"]
PROBES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192]
WIDTHS = [10, 16, 24, 40, 64, 100, 160, 260]
Search = Callable[[np.ndarray], Any]
Point = tuple[float, float]  # Milliseconds and recall.


def images() -> np.ndarray:
    return fashion().astype("f4")


def definitions() -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open
    from tokenizers import Tokenizer

    fetch = partial(hf_hub_download, "google-bert/bert-base-uncased")
    with safe_open(fetch("model.safetensors"), "np") as model:
        embeddings = model.get_tensor("bert.embeddings.word_embeddings.weight")
    encode = Tokenizer.from_file(fetch("tokenizer.json")).compile().encode
    tokens = [np.unique(encode(own).ids) for own in dictionary()]
    holders = np.bincount(np.concatenate(tokens), minlength=len(embeddings))
    embeddings = (embeddings.T * np.log(len(tokens) / (1 + holders))).T.astype("f4")
    sums = np.stack([embeddings[own].sum(axis=0) for own in tokens])
    sums /= np.linalg.norm(sums, axis=1, keepdims=True)
    sums -= sums.mean(axis=0)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


SETS = {"images": (images, "l2"), "definitions": (definitions, "cosine")}


def rows(values: np.ndarray, first: int = 0) -> pa.RecordBatch:
    ids = np.arange(first, first + len(values))
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return pa.record_batch({"id": ids, "digit": ids % 10, "vector": vectors})


def searcher(ds: Any, metric: str, condition: str | None = None, **settings: Any) -> Search:
    def search(q: np.ndarray) -> Any:
        nearest = {"column": "vector", "q": q, "k": K, "metric": metric, **settings}
        return ds.to_table(["id", "_distance"], condition, nearest=nearest, prefilter=True)

    return search


class Judge:
    """A row as near as the tenth counts as found. For vectors of length 1, L2 orders as cosine."""

    def __init__(self, values: np.ndarray, queries: np.ndarray, every: int = 1) -> None:
        squares = np.einsum("ij,ij->i", values, values, dtype="f8")[::every]
        distances = squares - 2 * (queries @ values[::every].T)
        tenths = np.partition(distances, K - 1)[:, K - 1 : K]
        self.queries = queries
        self.due = [set(every * np.flatnonzero(own)) for own in distances <= tenths]

    def measure(self, search: Search, count: int = QUERIES) -> Point:
        """The second of two passes, since the first may load the index."""
        for _ in range(2):
            times, hits = [], 0
            for q, due in zip(self.queries[:count], self.due, strict=False):
                began = time.perf_counter()
                found = search(q)
                times.append(time.perf_counter() - began)
                hits += len(
                    due & set(found["id"].to_pylist() if hasattr(found, "schema") else found)
                )
        return statistics.median(times) * 1e3, hits / K / count

    def climb(self, ladder: list[Search], until: float) -> Iterator[Point]:
        """Stops where more effort is not needed, or no longer helps."""
        recall = 0.0
        for search in ladder:
            yield (point := self.measure(search))
            if point[1] >= until or point[1] < recall + 0.002:
                return
            recall = point[1]


def ladders(search: Callable[..., Search], kind: str) -> list[list[Search]]:
    if "HNSW" in kind:
        return [
            [search(ef=ef, refine_factor=r) for ef in WIDTHS if ef >= K * (r or 1)]
            for r in (None, 2)
        ]
    factors = (None, 4, 10) if kind == "IVF_PQ" else (None, 2)
    return [[search(nprobes=n, refine_factor=r) for n in PROBES] for r in factors]


def faiss_ladders(values: np.ndarray) -> Iterator[list[Search]]:
    faiss, (count, width) = importlib.import_module("faiss"), values.shape

    def search(index: Any, params: Any, q: np.ndarray) -> Any:
        return index.search(q[None], K, params=params)[1][0]

    scan = faiss.index_factory(width, f"IVF{int(count**0.5)},PQ{width // 4}x4fs,RFlat")
    graph = faiss.index_factory(width, "HNSW20")
    for index in (scan, graph):
        index.train(values)
        index.add(values)
    probing = [faiss.SearchParametersIVF(nprobe=n) for n in PROBES]
    for factor in (4, 10):
        refined = partial(faiss.IndexRefineSearchParameters, k_factor=factor)
        yield [partial(search, scan, refined(base_index_params=own)) for own in probing]
    yield [partial(search, graph, faiss.SearchParametersHNSW(efSearch=ef)) for ef in WIDTHS]


def show(label: str, cells: dict[str, Any]) -> None:
    print(f"{label:32}", *(f"{name} {cell:<10.3g}" for name, cell in cells.items()), flush=True)


def quickest(curves: dict[str, list[Point]]) -> dict[str, float]:
    reached = {name: [ms for ms, recall in own if recall >= 0.95] for name, own in curves.items()}
    return {name: min(own, default=np.nan) for name, own in reached.items()}


def compare(name: str, folder: Path, kinds: list[str]) -> dict[str, list[Point]]:
    lance, (load, metric) = importlib.import_module("lance"), SETS[name]
    queries, values = np.split(np.random.default_rng(0).permutation(load()), [QUERIES])
    print(f"\n{name}: {len(values):,} vectors of {values.shape[1]}")
    written = {"Pennon": pennon.write_dataset(rows(values), folder / f"{name}-ours")}
    written["pylance"] = lance.write_dataset(rows(values), folder / f"{name}-theirs")
    openers = {
        "Pennon": partial(pennon.dataset, written["Pennon"].uri),
        "Pennon on pylance's index": partial(pennon.dataset, written["pylance"].uri),
        "pylance": partial(lance.dataset, written["pylance"].uri),
    }
    whole, tenth = Judge(values, queries), Judge(values, queries, 10)
    show("exact", {n: whole.measure(searcher(own(), metric), 10)[0] for n, own in openers.items()})
    curves, filtered = ({engine: [] for engine in openers} for _ in range(2))
    for kind in kinds:
        seconds, parts = {}, {"num_sub_vectors": values.shape[1] // 8} if "PQ" in kind else {}
        for engine, ds in written.items():
            began = time.perf_counter()
            ds.create_index("vector", kind, metric=metric, replace=True, **parts)
            seconds[engine] = time.perf_counter() - began
        show(f"{kind} build, seconds", seconds)
        opened = {engine: opener() for engine, opener in openers.items()}
        usual = {engine: whole.measure(searcher(ds, metric)) for engine, ds in opened.items()}
        show(f"{kind} untuned", {engine: ms for engine, (ms, _) in usual.items()})
        show(f"{kind} untuned recall", {engine: recall for engine, (_, recall) in usual.items()})
        for (engine, ds), (judge, condition, points, until) in product(
            opened.items(), [(whole, None, curves, 0.99), (tenth, "digit = 0", filtered, 0.95)]
        ):
            for ladder in ladders(partial(searcher, ds, metric, condition), kind):
                points[engine] += judge.climb(ladder, until)
        fresh = {
            e: lambda q, own=own: searcher(own(), metric, nprobes=4)(q)
            for e, own in openers.items()
        }
        show(f"{kind} open + search", {e: whole.measure(own, 9)[0] for e, own in fresh.items()})
    curves["faiss"] = [it for own in faiss_ladders(values) for it in whole.climb(own, 0.99)]
    show("quickest at 0.95", quickest(curves))
    show("the same among a tenth", quickest(filtered))
    return curves


def chart(results: dict[str, dict[str, list[Point]]], path: Path) -> None:
    """For each engine, the settings that no quicker one matches in recall."""
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams.update({"svg.fonttype": "none", "font.size": 9, "svg.hashsalt": "pennon"})
    figure, axes = pyplot.subplots(1, len(results), figsize=(10, 3.6), sharey=True, squeeze=False)
    colours = ["#1f5fbf", "#8db4ee", "#d9822b", "#777777"]
    for panel, (name, curves) in zip(axes[0], results.items(), strict=True):
        for (engine, points), colour in zip(curves.items(), colours, strict=True):
            best = [a for a in sorted(points) if all(b[1] < a[1] for b in points if b[0] < a[0])]
            panel.plot(*zip(*best, strict=True), ".-", color=colour, label=engine)
        panel.axhline(0.95, color="black", linewidth=0.6)
        panel.set(title=name, xlabel="milliseconds a query", xscale="log", ylim=(0.7, 1.005))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.spines[["top", "right"]].set_visible(False)
    axes[0][0].set_ylabel("recall of the ten nearest")
    axes[0][-1].legend(frameon=False, loc="lower right")
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None})


def clustered(count: int, seed: int) -> np.ndarray:
    """Clusters in 32 dimensions, spread over 768, with a little noise in all."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres, spread = fixed.standard_normal((500, 32), "f4"), fixed.standard_normal((32, 768), "f4")
    inner = centres[rng.integers(0, 500, count)] + rng.standard_normal((count, 32), "f4")
    return inner @ spread + rng.random((count, 768), "f4")


def peak() -> str:
    kilobytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return f"at most {kilobytes * 1024 / 1e6:.0f} MB"


def large_build(uri: str, kind: str) -> str:
    began = time.perf_counter()
    pennon.dataset(uri).create_index("vector", kind, replace=True)
    return f"built in {time.perf_counter() - began:.0f} s, {peak()}"


def large_search(uri: str, queries: np.ndarray, due: list[int]) -> str:
    session = pennon.Session(256 * 10**6, 0)
    search, began = searcher(pennon.dataset(uri, session=session), "l2"), time.perf_counter()
    found = [id for q in queries for id in search(q)["id"].to_pylist()]
    each = (time.perf_counter() - began) / len(queries) * 1e3
    hits = sum(id in due[at // K * K :][:K] for at, id in enumerate(found))
    kept = f"the session keeps {session.size_bytes() / 1e6:.0f} MB"
    return f"{each:.1f} ms a query from cold, recall {hits / len(due):.3f}, {kept}, {peak()}"


def large(folder: Path, count: int, kinds: list[str]) -> None:
    firsts = range(0, count, 20_000)
    parts = (rows(clustered(min(20_000, count - first), first + 1), first) for first in firsts)
    ds, queries = pennon.write_dataset(parts, folder / "large"), clustered(QUERIES, 0)
    due = searcher(ds, "l2")(queries)["id"].to_pylist()
    print(f"\n{count:,} vectors of 768")
    for kind in kinds:
        for job in (
            partial(large_build, ds.uri, kind),
            partial(large_search, ds.uri, queries, due),
        ):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(f"{kind:12}{process.submit(job).result()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", default=list(SETS), choices=SETS)
    parser.add_argument("--kinds", nargs="*", default=["IVF_RQ", "IVF_HNSW_SQ"], choices=KINDS)
    parser.add_argument("--large", type=int, default=2_000_000)
    parser.add_argument("--large-kinds", nargs="*", default=["IVF_RQ"], choices=KINDS)
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = {name: compare(name, Path(folder), args.kinds) for name in args.sets}
        if args.chart:
            chart(results, args.chart)
        if args.large:
            large(Path(folder), args.large, args.large_kinds)


if __name__ == "__main__":
    main()

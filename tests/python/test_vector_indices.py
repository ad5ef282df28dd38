"""Vector indices: their recall, their codes as pylance reads them, their options and their life."""

import pickle
import subprocess
import sys

import lance
import numpy as np
import pyarrow as pa
import pytest
from side_tools import with_pylance
from vector_cases import (
    KINDS,
    METRICS,
    assert_exact,
    column,
    distances,
    points,
    recall,
    search,
    table,
)

import pennon

ROWS, WIDTH = 20_000, 48
VALUES, QUERIES = points(ROWS, WIDTH, 1), points(150, WIDTH, 2)
IDS = np.arange(ROWS)


def indexed(path, kind, values=VALUES, builder=pennon, **options):
    pennon.write_dataset(table(values), path, max_rows_per_file=len(values) // 3 + 1)
    builder.dataset(path).create_index("vector", kind, **options)
    return pennon.dataset(path)


def segments(ds):
    return ds.stats.index_stats("vector_idx")["indices"]


def bytes_read(ds, call):
    ds.io_stats_incremental()
    call()
    return ds.io_stats_incremental().read_bytes


def plan(ds, **settings):
    return ds.scanner(nearest={"column": "vector", "q": QUERIES[0], **settings}).explain_plan()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_recall_is_what_was_asked_for(kind, metric, tmp_path):
    ds = indexed(tmp_path, kind, metric=metric)
    assert recall(ds, VALUES, QUERIES, metric) >= 0.95
    assert recall(ds, VALUES, QUERIES, metric, recall=0.99) >= 0.99
    assert recall(ds, VALUES, QUERIES, metric, k=1) >= 0.95
    assert recall(ds, VALUES, QUERIES[:20], metric, k=200) >= 0.95
    assert recall(ds, VALUES, QUERIES[:20], metric, recall=1) == 1
    tenth = {"among": IDS % 10 == 0, "scan": {"filter": "id % 10 = 0"}}
    assert recall(ds, VALUES, QUERIES[:50], metric, **tenth) >= 0.95
    assert kind == "IVF_PQ" or bytes_read(ds, lambda: search(ds, QUERIES[0])) < VALUES.nbytes / 10


def odd_data(name, count, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(count, WIDTH))
    return {
        "no structure": lambda: noise,
        "far from zero": lambda: points(count, WIDTH, seed) + 3000,
        "tight clusters": lambda: noise / 100 + points(30, WIDTH, 0)[rng.integers(0, 30, count)],
        "one wide element": lambda: noise * np.where(np.arange(WIDTH) == 3, 1000, 1),
        "an outlier": lambda: noise * np.where(np.arange(count) == 77, 1e6, 1)[:, None],
        "repeats": lambda: points(300, WIDTH, 0)[rng.integers(0, 300, count)],
    }[name]().astype(np.float32)


@pytest.mark.parametrize(
    "name",
    [
        "no structure",
        "far from zero",
        "tight clusters",
        "one wide element",
        "an outlier",
        "repeats",
    ],
)
@pytest.mark.parametrize("kind", KINDS[1:])
def test_recall_on_data_that_suits_no_index(kind, name, tmp_path):
    values = odd_data(name, 10_000, 1)
    assert recall(indexed(tmp_path, kind, values), values, odd_data(name, 70, 2), "l2") >= 0.95


def test_a_graph_leads_past_hubs(tmp_path):
    """The mean of many words is near all others. Links to such rows alone gave a recall of 0.73."""
    rng = np.random.default_rng(0)
    words = rng.normal(size=(3000, 256)) + 0.3 * rng.normal(size=256)
    texts = [rng.integers(0, len(words), 2 + count) for count in rng.geometric(1 / 15, 20_100)]
    queries, values = np.split(np.float32([words[text].mean(axis=0) for text in texts]), [100])
    ds = indexed(tmp_path, "IVF_HNSW_SQ", values, metric="cosine")
    assert recall(ds, values, queries, "cosine", ef=160) >= 0.8
    assert recall(ds, values, queries, "cosine") >= 0.95


@pytest.mark.parametrize("kind", KINDS[1:])
def test_recall_where_a_filter_or_a_delete_leaves_only_distant_rows(kind, tmp_path):
    values = VALUES[np.argsort(VALUES[:, 0])]
    ds, queries = indexed(tmp_path, kind, values), values[-40:] + 0.1
    assert recall(ds, values, queries, "l2", among=IDS < 3000, scan={"filter": "id < 3000"}) >= 0.95
    ds.delete("id >= 3000")
    assert recall(ds, values, queries, "l2", among=IDS < 3000) >= 0.95


@pytest.mark.parametrize("builder", [lance, pennon])
@pytest.mark.parametrize("kind", [*KINDS, "IVF_HNSW_FLAT", "IVF_HNSW_PQ", "IVF_HNSW_RQ"])
def test_each_reaches_recall_in_the_others_index(kind, builder, tmp_path):
    values, options = (
        VALUES[:8000].astype(np.float16),
        {"num_sub_vectors": 12} if "PQ" in kind else {},
    )
    options["num_partitions"] = 2 if "HNSW" in kind else 40
    ds = indexed(tmp_path, kind, values, builder, metric="cosine", **options)
    assert "ANNSubIndex" in plan(ds) and ds.list_indices()[0]["type"] == kind
    assert recall(ds, values, QUERIES[:60], "cosine") >= 0.95
    if builder is pennon:
        tuned = {"nprobes": 20, "refine_factor": 6, "ef": 100}
        assert recall(lance.dataset(tmp_path), values, QUERIES[:30], "cosine", **tuned) >= 0.95


@pytest.mark.parametrize("builder", [lance, pennon])
@pytest.mark.parametrize("width, metric", [(64, "l2"), (200, "dot")])
@pytest.mark.parametrize("bits", range(1, 10))
def test_rq_ranks_alike_in_both_and_as_well_as_its_bits_allow(
    bits, width, metric, builder, tmp_path
):
    """With a refine factor of 1, the codes alone choose the rows."""
    values, queries = points(1500, width, 1), points(30, width, 2)
    ds = indexed(
        tmp_path, "IVF_RQ", values, builder, metric=metric, num_bits=bits, num_partitions=4
    )
    codes = {"nprobes": 4, "refine_factor": 1, "approx_mode": "accurate"}
    ours, theirs = (
        recall(own, values, queries, metric, **codes) for own in (ds, lance.dataset(tmp_path))
    )
    assert (
        abs(ours - theirs) < 0.03
        and ours > [0.4, 0.6, 0.75, 0.85, 0.9, 0.94, 0.96, 0.97, 0.97][bits - 1]
    )


OLD_BUILDER = """
import sys, lance, pyarrow as pa
rows = pa.ipc.open_stream(f"{sys.argv[1]}/rows.arrows").read_all()
for number, (kind, metric, options) in enumerate(eval(sys.argv[2])):
    ds = lance.write_dataset(rows, f"{sys.argv[1]}/{number}", max_rows_per_file=2048)
    ds.create_index("vector", kind, metric=metric, num_partitions=2, **options)
"""
PQ = {"num_sub_vectors": 12}
OLD = [("IVF_FLAT", "l2", {}), ("IVF_PQ", "cosine", PQ), ("IVF_PQ", "dot", PQ | {"num_bits": 4})]
OLD += [("IVF_HNSW_SQ", "l2", {}), ("IVF_HNSW_PQ", "l2", PQ)]
OLD_RQ = [("IVF_RQ", metric, {}) for metric in METRICS] + [("IVF_SQ", "dot", {})]
RELEASES = {
    "0.30.0": OLD,
    "0.39.0": OLD + OLD_RQ,
    "4.0.0": [*OLD_RQ, ("IVF_RQ", "l2", {"num_bits": 3})],
    "8.0.0": [*OLD_RQ, ("IVF_RQ", "l2", {"num_bits": 4}), ("IVF_HNSW_FLAT", "cosine", {})],
}


@pytest.mark.parametrize("release", RELEASES)
def test_the_indices_of_each_release(release, tmp_path):
    values, rows = VALUES[:4500], table(VALUES[:4000])
    with pa.ipc.new_stream(tmp_path / "rows.arrows", rows.schema) as stream:
        stream.write_table(rows)
    command = [sys.executable, "-c", OLD_BUILDER, tmp_path, repr(RELEASES[release])]
    subprocess.run(command, env=with_pylance(release), check=True)
    for number, (kind, metric, _) in enumerate(RELEASES[release]):
        ds, queries = pennon.dataset(tmp_path / str(number)), QUERIES[:30]
        assert "ANNSubIndex" in plan(ds), kind
        assert recall(ds, values[:4000], queries, metric) >= 0.95, (kind, metric)
        assert recall(ds, values[:4000], queries, metric, refine_factor=15) >= 0.8, (kind, metric)
        ds.insert(table(values[4000:], 4000))
        ds.optimize.optimize_indices()
        ds.optimize.compact_files()
        assert ds.stats.index_stats("vector_idx")["num_unindexed_rows"] == 0
        for own in (ds, lance.dataset(ds.uri)):
            assert recall(own, values, queries[:9], metric, nprobes=99, refine_factor=30) >= 0.95


def test_recall_survives_the_wrong_codes_that_pylance_adds_to_a_dot_index(tmp_path):
    indexed(tmp_path, "IVF_PQ", VALUES[:3000], metric="dot", num_partitions=5, **PQ)
    theirs = lance.write_dataset(table(VALUES[3000:6000], 3000), tmp_path, mode="append")
    theirs.optimize.optimize_indices()
    assert recall(pennon.dataset(tmp_path), VALUES[:6000], QUERIES[:50], "dot") >= 0.95


def test_the_legacy_layout_is_skipped(tmp_path):
    options = {"num_sub_vectors": 6, "index_file_version": "Legacy", "num_partitions": 2}
    ds = indexed(tmp_path, "IVF_PQ", VALUES[:1000], lance, metric="cosine", **options)
    assert "Skipped index vector_idx" in plan(ds)
    assert recall(ds, VALUES[:1000], QUERIES[:3], "cosine") == 1


@pytest.mark.parametrize(
    "values, kind",
    [
        (points(5000, 64, 1), "IVF_RQ"),
        (points(5000, 100, 1), "IVF_SQ"),
        (points(1, 3, 1), "IVF_SQ"),
        (np.packbits(points(5000, 64, 1) > 0, axis=1), "IVF_FLAT"),
    ],
)
def test_pennon_chooses_what_is_not_given(values, kind, tmp_path):
    ds = indexed(tmp_path, None, values)
    (own,), metric = segments(ds), "hamming" if values.dtype == np.uint8 else "l2"
    assert (own["index_type"], own["metric_type"]) == (kind, metric)
    assert own["num_partitions"] == int(len(values) ** 0.5)
    assert sum(partition["size"] for partition in own["partitions"]) == len(values)
    assert recall(ds, values, values[:30], metric, k=min(10, len(values))) >= 0.95
    assert segments(lance.dataset(tmp_path))[0]["partitions"] == own["partitions"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_gives_the_same_index_whatever_the_threads_and_the_memory(
    kind, tmp_path, monkeypatch
):
    def rows(ds):
        file = f"{ds.uri}/_indices/{ds.list_indices()[0]['uuid']}/{{}}.idx"
        return [
            lance.file.LanceFileReader(file.format(n)).read_all().to_table()
            for n in ("index", "auxiliary")
        ]

    ds = indexed(tmp_path, kind, VALUES[:6000], seed=5, num_partitions=3)
    first = rows(ds)
    options = "seed=5, num_partitions=3, replace=True, memory_limit=0.1"
    build = f"create_index('vector', '{kind}', {options})"
    monkeypatch.setenv("PENNON_THREADS", "1")
    subprocess.run(
        [sys.executable, "-c", f"import pennon; pennon.dataset({ds.uri!r}).{build}"], check=True
    )
    ds = pennon.dataset(tmp_path)
    assert rows(ds) == first
    assert rows(ds.create_index("vector", kind, seed=6, num_partitions=3, replace=True)) != first


def test_given_centroids_and_a_codebook_are_used(tmp_path):
    centroids, codebook = VALUES[:7] / 2, np.random.default_rng(1).normal(size=(12, 256, 4))
    given = {"ivf_centroids": centroids, "pq_codebook": codebook.astype(np.float32)}
    ds = indexed(tmp_path / "ours", "IVF_PQ", VALUES[:3000], **given)
    owners = np.argmin([distances(VALUES[:3000], own, "l2") for own in centroids], axis=0)
    assert [own["size"] for own in segments(ds)[0]["partitions"]] == np.bincount(owners).tolist()
    indexed(tmp_path / "theirs", "IVF_PQ", VALUES[:3000], lance, num_sub_vectors=12, **given)
    ours, theirs = (
        search(lance.dataset(tmp_path / own), QUERIES[0], nprobes=7) for own in ("ours", "theirs")
    )
    assert ours["id"] == theirs["id"]
    np.testing.assert_allclose(ours["_distance"], theirs["_distance"], rtol=1e-4)


@pytest.mark.parametrize(
    "given, error, words",
    [
        ({"column": "id"}, TypeError, "needs vectors"),
        ({"column": "absent"}, KeyError, "absent"),
        ({"column": "odd", "index_type": "IVF_RQ"}, ValueError, "8 divides"),
        ({"column": "bits", "index_type": "IVF_SQ"}, TypeError, "IVF_FLAT"),
        ({"column": "bits", "metric": "l2"}, ValueError, "hamming"),
        ({"metric": "hamming"}, ValueError, "hamming"),
        ({"metric": "manhattan"}, ValueError, "manhattan"),
        ({"index_type": "IVF_XYZ"}, NotImplementedError, "IVF_RQ"),
        ({"index_type": "BTREE"}, TypeError, "create_scalar_index"),
        ({"index_type": "IVF_PQ", "num_sub_vectors": 5}, ValueError, "divisible"),
        ({"index_type": "IVF_PQ", "num_sub_vectors": 0}, ValueError, "divisible"),
        ({"index_type": "IVF_PQ", "num_sub_vectors": 3, "num_bits": 4}, ValueError, "even"),
        ({"index_type": "IVF_PQ", "num_bits": 6}, ValueError, "6 bits"),
        ({"index_type": "IVF_RQ", "num_bits": 10}, ValueError, "1 to 9"),
        ({"index_type": "IVF_SQ", "m": 8}, ValueError, "no graph"),
        ({"index_type": "IVF_HNSW_SQ", "m": 1}, ValueError, "m must be"),
        ({"num_partitions": 0}, ValueError, "partitions"),
        ({"num_partitions": -1}, ValueError, "at least"),
        ({"ivf_centroids": np.ones((4, 24))}, ValueError, "4 times 48"),
        ({"ivf_centroids": np.full((4, 48), np.nan)}, ValueError, "NaN"),
        ({"pq_codebook": np.ones((6, 100, 8))}, ValueError, "256 times 48"),
        ({"index_file_version": "Legacy"}, NotImplementedError, "index_file_version"),
        ({"partitions": 3}, TypeError, "partitions"),
    ],
)
def test_a_bad_build_says_why_and_changes_nothing(given, error, words, tmp_path):
    more = {"odd": column(VALUES[:50, :5].copy()), "bits": column(np.ones((50, 8), np.uint8))}
    ds = pennon.write_dataset(
        pa.table({"id": IDS[:50], "vector": column(VALUES[:50]), **more}), tmp_path
    )
    with pytest.raises(error, match=words):
        ds.create_index(**{"column": "vector"} | given)
    assert pennon.dataset(tmp_path).version == 1 and not list(tmp_path.glob("_indices/*"))


@pytest.mark.parametrize("start", ["no rows", "nulls", "untrained", "untrained by pylance"])
@pytest.mark.parametrize("kind", KINDS[2:])
def test_an_index_that_starts_empty_and_grows(kind, start, tmp_path):
    first = table(VALUES[: 0 if start == "no rows" else 20], -20)
    first = first.set_column(1, "vector", pa.nulls(len(first), first["vector"].type))
    pennon.write_dataset(first, tmp_path)
    options = {"metric": "dot", "train": "untrained" not in start} | (PQ if "PQ" in kind else {})
    (lance if "pylance" in start else pennon).dataset(tmp_path).create_index(
        "vector", kind, **options
    )
    ds = pennon.dataset(tmp_path)
    ds.optimize.optimize_indices()
    assert ds.version == 2 and len(search(ds, QUERIES[0])) == 0
    for begin, end in ((0, 30), (30, 100), (100, 9000), (9000, 9100)):
        ds.insert(table(VALUES[begin:end], begin))
        assert recall(ds, VALUES[:end], QUERIES[:20], "dot") >= 0.95
        ds.optimize.optimize_indices()
        assert recall(ds, VALUES[:end], QUERIES[:20], "dot") >= 0.95
    (own,) = segments(lance.dataset(tmp_path))
    assert (own["index_type"], own["metric_type"]) == (kind, "dot")
    assert "pylance" in start or own["num_partitions"] == (1 if "HNSW" in kind else 94)
    assert ds.stats.index_stats("vector_idx")["num_unindexed_rows"] == 0


def test_an_update_reads_only_the_new_rows_and_retraining_all(tmp_path):
    values = points(40_500, WIDTH, 1)
    ds = indexed(tmp_path, "IVF_RQ", values[:40_000], num_partitions=30)
    ds.insert(table(values[40_000:], 40_000))
    assert bytes_read(ds, ds.optimize.optimize_indices) < values.nbytes / 10
    old, new = (own["centroids"] for own in segments(lance.dataset(tmp_path)))
    assert old == new and recall(ds, values, values[-50:] + 0.1, "l2") >= 0.95
    ds.optimize.optimize_indices(retrain=True)
    (own,) = segments(lance.dataset(tmp_path))
    assert own["num_partitions"] == 30 and own["centroids"] != old


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_segments_from_workers(kind, merged, tmp_path):
    values = VALUES[:6000] * np.repeat([1, 2, 3], 2000)[:, None].astype(np.float32)
    ds = pennon.write_dataset(table(values), tmp_path, max_rows_per_file=2000)

    def build(id, **options):
        segment = ds.create_index_uncommitted("vector", kind, fragment_ids=[id], **options)
        return pickle.loads(pickle.dumps(segment))

    parts = [build(id, metric="dot") for id in range(3)]
    with pytest.raises(ValueError, match="metric"):
        ds.commit_existing_index_segments("vector_idx", "vector", [parts[0], build(1)])
    parts = [ds.merge_existing_index_segments(parts)] if merged else parts
    ds.commit_existing_index_segments("vector_idx", "vector", parts)
    assert plan(ds).count("ANNSubIndex") == len(parts) and "KNN" not in plan(ds)
    assert recall(ds, values, QUERIES[:40], "dot") >= 0.95
    assert (
        recall(lance.dataset(tmp_path), values, QUERIES[:9], "dot", nprobes=99, refine_factor=20)
        >= 0.95
    )


def test_the_index_of_the_metric_is_chosen(tmp_path):
    ds = indexed(tmp_path, "IVF_SQ", VALUES[:3000], metric="dot")
    ds.create_index("vector", "IVF_RQ", "angles", "cosine")
    assert "metric=dot" in plan(ds) and "name=angles" in plan(ds, metric="cosine")
    assert "ANNSubIndex" not in plan(ds, metric="l2") + plan(ds, use_index=False)
    assert "Skipped index angles: its metric is cosine" in plan(ds, metric="l2")
    assert_exact(
        search(ds, QUERIES[0], metric="L2"),
        IDS[:3000],
        distances(VALUES[:3000], QUERIES[0], "l2"),
        10,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_partitions_that_are_probed_are_read(kind, tmp_path):
    options = {"num_partitions": 50} | ({"num_sub_vectors": WIDTH} if "PQ" in kind else {})
    size = indexed(tmp_path, kind, **options).describe_indices()[0].total_size_bytes
    ds = pennon.dataset(tmp_path, session=pennon.Session(size // 10, 0))
    assert bytes_read(ds, lambda: search(ds, QUERIES[0], nprobes=1, refine_factor=1)) < size / 3
    assert recall(ds, VALUES, QUERIES[:40], "l2") >= 0.95
    assert ds.session().size_bytes() <= size // 10
    ds = pennon.dataset(tmp_path)
    ds.prewarm_index("vector_idx")
    search(ds, QUERIES[0])
    assert bytes_read(ds, lambda: search(ds, QUERIES[1], nprobes=50, refine_factor=1)) < size / 4


@pytest.mark.parametrize("name", ["index.idx", "auxiliary.idx"])
def test_damage_is_found_and_never_gives_a_wrong_row(name, tmp_path):
    ds = indexed(tmp_path, "IVF_HNSW_SQ", VALUES[:3000], num_partitions=2)
    due, (file,) = search(ds, QUERIES[0], nprobes=2), tmp_path.glob(f"_indices/*/{name}")
    intact, refused = file.read_bytes(), 0
    for at in [
        *range(100, len(intact), len(intact) // 40),
        *range(len(intact) - 900, len(intact), 23),
    ]:
        file.write_bytes(intact[:at] + bytes([intact[at] ^ 64]) + intact[at + 1 :])
        try:
            assert search(pennon.dataset(tmp_path), QUERIES[0], nprobes=2) == due
        except pennon.errors.CorruptionError as error:
            refused += "vector_idx" in str(error)
            with pytest.raises(pennon.errors.CorruptionError):
                pennon.dataset(tmp_path).validate()
    assert refused > 20

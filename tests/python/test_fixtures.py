"""Tables that each release wrote still read the same, with their checksums, and can be changed."""

import itertools
import shutil
from datetime import timedelta

import lance
import pyarrow.compute as pc
import pytest
from fixtures import (
    FILE_VERSIONS,
    FOLDER,
    HISTORY,
    INDICES,
    VECTOR_INDICES,
    blobs,
    exact,
    packed,
    rows,
    scattered,
    vectors,
)
from servers import s3_options, s3_server
from text_cases import Column, assert_scores, has_phrase, summed
from text_cases import search as search_text
from vector_cases import assert_nearest, distances, search

import pennon

each_table = pytest.mark.parametrize(
    ("release", "file_version"), list(itertools.product(["0.1.0", "0.2.0"], FILE_VERSIONS))
)
KEPT = rows([id for id in range(1100) if id % 9])
LATEST = KEPT.append_column("twice", pc.multiply(KEPT["id"], 2))


@each_table
@pytest.mark.parametrize("engine", [pennon, lance], ids=["pennon", "pylance"])
def test_they_read_the_same(engine, release, file_version):
    ds = engine.dataset(FOLDER / release / f"rows-{file_version}")
    assert (ds.version, ds.data_storage_version) == (5, file_version)
    assert ds.to_table().to_pydict() == LATEST.to_pydict()
    assert ds.take([900, 0, 512]).to_pydict() == LATEST.take([900, 0, 512]).to_pydict()
    assert ds.count_rows("id >= 1050") == sum(id % 9 > 0 for id in range(1050, 1100))
    assert ds.checkout_version("whole").to_table() == rows(range(1100))

    media = engine.dataset(FOLDER / release / f"media-{file_version}")
    assert media.to_table(["vector"])["vector"].combine_chunks() == vectors(range(5))
    assert [blob.read() for blob in media.take_blobs("body", indices=[2, 3, 4])] == blobs()[2:]


@each_table
@pytest.mark.parametrize("table", ["rows", "media"])
def test_their_checksums_still_count(table, release, file_version, tmp_path):
    copy = shutil.copytree(FOLDER / release / f"{table}-{file_version}", tmp_path / "copy")
    ds = pennon.dataset(copy)
    ds.validate()
    for pattern in ("data/**/*.*", "_deletions/*", "_indices/*/*", "_versions/*"):
        for path in copy.glob(pattern):
            whole = path.read_bytes()
            path.write_bytes(bytes([whole[0] ^ 1]) + whole[1:])
            with pytest.raises(pennon.errors.CorruptionError, match=path.name):
                ds.validate()
            path.write_bytes(whole)


@each_table
def test_they_can_be_changed(release, file_version, tmp_path):
    ds = pennon.dataset(shutil.copytree(FOLDER / release / f"rows-{file_version}", tmp_path / "t"))
    ds.drop_columns(["twice"])
    ds.insert(rows([1100]))
    ds.optimize.compact_files()
    assert ds.to_table().to_pylist() == KEPT.to_pylist() + rows([1100]).to_pylist()


@pytest.mark.parametrize("engine", [pennon, lance], ids=["pennon", "pylance"])
def test_large_dictionaries_and_compressed_bytes_read_the_same(engine):
    for number, table in enumerate(packed()):
        ds = engine.dataset(FOLDER / "0.2.0" / f"packed-{number}")
        assert ds.take([7]) == table.take([7])
        assert ds.to_table() == table


def test_categories_keep_their_order_and_json_its_digits():
    assert pennon.dataset(FOLDER / "0.2.0" / "exact").to_table() == exact()


@pytest.mark.parametrize("file_version", FILE_VERSIONS)
@pytest.mark.parametrize("engine", [pennon, lance], ids=["pennon", "pylance"])
def test_their_indices_are_used(engine, file_version):
    ds = engine.dataset(FOLDER / "0.2.0" / f"indices-{file_version}")
    ds.validate()
    expected = rows([id for id in range(221) if id != 100]).select(INDICES).to_pylist()
    for sql, holds in {
        "id BETWEEN 60 AND 220": lambda row: row["id"] >= 60,
        "word != 'tide'": lambda row: row["word"] not in ("tide", None),
        "NOT array_has(list, 1)": lambda row: row["list"] in ([], [0]),
        "contains(text, 'tide north')": lambda row: "tide north" in (row["text"] or ""),
        "day = DATE '2020-01-21'": lambda row: str(row["day"]) == "2020-01-21",
    }.items():
        assert "ScalarIndexQuery" in ds.scanner(filter=sql).explain_plan(), sql
        assert ds.to_table(filter=sql).to_pylist() == list(filter(holds, expected)) != [], sql


@pytest.mark.parametrize("file_version", FILE_VERSIONS)
@pytest.mark.parametrize("engine", [pennon, lance], ids=["pennon", "pylance"])
def test_their_vector_indices_are_used(engine, file_version):
    ds = engine.dataset(FOLDER / "0.2.0" / f"vectors-{file_version}")
    ds.validate()
    ids = [id for id in range(201) if id != 100]
    for (kind, metric), q in itertools.product(VECTOR_INDICES.items(), scattered([100, 200, 222])):
        assert "ANNSubIndex" in ds.scanner(nearest={"column": kind, "q": q, "k": 3}).explain_plan()
        found = search(ds, q, 3, kind, nprobes=2, refine_factor=4, ef=100)
        assert_nearest(found, ids, distances(scattered(ids), q, metric), 3, kind)


@pytest.mark.parametrize("file_version", FILE_VERSIONS)
@pytest.mark.parametrize("engine", [pennon, lance], ids=["pennon", "pylance"])
def test_their_text_indices_are_used(engine, file_version):
    ds = engine.dataset(FOLDER / "0.2.0" / f"texts-{file_version}")
    ds.validate()
    column = Column(range(421), rows(range(421))["text"].to_pylist())
    due = summed(map(column.scores, ["tide", "north"]))
    due = {id: score for id, score in due.items() if id != 100}
    assert_scores(search_text(ds, ("match", "tides north", "text")), due)
    due = {id: s for id, s in due.items() if has_phrase(column.words[id], ["tide", "north"], 0)}
    assert_scores(search_text(ds, ("phrase", "tide north", "text")), due)
    indexed = search_text(ds, ("match", "nna", "word"), fast_search=True)
    assert sorted(indexed) == list(range(1, 420, 7)) and due


def test_their_branches_clones_and_records_are_kept():
    folder, data = FOLDER / "0.2.0" / "history", rows(range(30)).select(["id", "text"])
    with s3_server() as port:
        options = {"storage_options": s3_options(port)}
        files = pennon.file.LanceFileSession(HISTORY, **options)
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            files.upload_file(path, path.relative_to(folder).as_posix())
        source = pennon.dataset(f"{HISTORY}/source", **options)
        assert source.read_transaction(1).transaction_properties == {
            "__lance_commit_message": "first"
        }
        assert source.read_transaction(2).operation.inserted_rows_filter.field_ids == [0]
        with pytest.raises(pennon.errors.PennonError, match="shallow clone"):
            pennon.LanceDataset.drop(source.uri, **options)
        pennon.write_dataset(data[:1], source, mode="overwrite").cleanup_old_versions(timedelta(0))
        for engine in (pennon, lance):
            branch = engine.dataset(source.uri, **options).checkout_version(("trial", None))
            assert branch.to_table() == data[5:]
            assert engine.dataset(f"{HISTORY}/clone", **options).to_table() == data[:10]

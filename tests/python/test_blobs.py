"""Blob columns, written and read by Pennon and by pylance."""

import hashlib
import io
import os
import pickle
import random
import shutil
import wave
import zipfile

import duckdb
import lance
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from blob_tables import (
    ANYWHERE,
    KIB,
    MIB,
    V1,
    both_read,
    contents,
    descriptors,
    each_kind,
    marked,
    noise,
    sidecars,
    table_of,
    trusting,
    writers,
)
from PIL import Image

import pennon
from pennon.errors import CorruptionError, NotFoundError

readers = pytest.mark.parametrize("reader", [pennon, lance], ids=["pennon", "pylance"])


@pytest.fixture
def five(tmp_path):
    return each_kind(tmp_path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@writers
@readers
def test_each_kind_has_its_descriptor_and_its_bytes(path, five, writer, reader):
    values, expected = five
    writer.write_dataset(table_of(values, writer), path, **ANYWHERE)
    ds = trusting(path, reader)
    found = [d and (d["kind"], d["size"], d["blob_id"], d["blob_uri"]) for d in descriptors(ds)]
    kinds = [(0, 2, 0, ""), (1, 204800, 1, ""), (2, 5242880, 2, ""), (3, 0, 0, values[3]), None]
    assert found == kinds
    assert contents(ds) == expected
    assert [f and f.read() for f in ds.take_blobs("b", indices=[0, 1, 2, 3, 4])] == expected
    assert ds.to_table(blob_handling="all_binary")["b"].to_pylist() == expected


@pytest.mark.parametrize(
    ("thresholds", "sizes", "kinds"),
    [
        ({}, [0, 64 * KIB, 64 * KIB + 1, 4 * MIB, 4 * MIB + 1], [0, 0, 1, 1, 2]),
        ({"inline_size_threshold": 4, "dedicated_size_threshold": 9}, [4, 5, 9, 10], [0, 1, 1, 2]),
        ({"dedicated_size_threshold": 9}, [9, 10], [0, 2]),
        ({"inline_size_threshold": 0, "pack_file_size_threshold": 10}, [4, 6, 1, 11, 2], [1] * 5),
    ],
)
def test_sizes_at_the_thresholds_are_stored_as_pylance_stores_them(
    tmp_path, thresholds, sizes, kinds
):
    values, stored = [noise(size) for size in sizes], []
    for library in pennon, lance:
        path = tmp_path / library.__name__
        found = descriptors(library.write_dataset(table_of(values, library, **thresholds), path))
        assert [d["kind"] for d in found] == kinds
        both_read(path, dict(enumerate(values)))
        files = {file.name: file.read_bytes() for file in sidecars(path)}
        stored.append(([d for d in found if d["kind"]], files))
    assert stored[0] == stored[1]


def test_either_marker_makes_a_blob_column_and_binary_appends_to_it(path):
    values = [b"a", None, b"", noise(100 * KIB)]
    pennon.write_dataset(marked(values, {"lance-encoding:blob-v2": "true"}), path)
    for form in pa.binary(), pa.binary_view():
        more = pa.table({"id": [0, 1, 2, 3], "b": pa.array(values, form)})
        pennon.write_dataset(more, path, mode="append")
    ds = pennon.write_dataset(pa.table({"id": [9]}), path, mode="append")
    assert [d and d["kind"] for d in descriptors(ds)] == [0, None, 0, 1] * 3 + [None]
    assert contents(ds) == contents(lance.dataset(path)) == values * 3 + [None]


@pytest.mark.parametrize("version", ["2.1", "2.2"])
def test_bytes_are_written_under_a_blob_field_or_the_datasets_own_schema(tmp_path, path, version):
    columns = {"id": [0, 1], "b": [b"x", None]}
    ds = pennon.write_dataset(marked([], V1), path, data_storage_version=version)
    frames = [columns, pa.table(columns), pd.DataFrame(columns), pa.table(columns).to_pylist()]
    for number, data in enumerate([*frames, table_of(columns["b"]).drop_columns("label")]):
        ds = pennon.write_dataset(data, path, ds.schema, mode="append")
        schema = pa.schema([("id", pa.int64()), pennon.blob_field("b")])
        assert contents(pennon.write_dataset(data, tmp_path / str(number), schema)) == [b"x", None]
    assert contents(pennon.write_dataset(ds, tmp_path / "copy", ds.schema)) == [b"x", None] * 5
    with pytest.raises(ValueError, match="descriptors"):
        pennon.write_dataset(ds.to_table(), path, ds.schema, mode="append")


@writers
@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
@pytest.mark.parametrize("value", [None, b""])
def test_a_column_of_only_null_or_only_empty_blobs(path, writer, version, value):
    writer.write_dataset(marked([value] * 3, V1), path, data_storage_version=version)
    both_read(path, dict.fromkeys(range(3), value))


def test_blobs_sit_in_every_form_of_list_but_not_in_maps(tmp_path):
    blobs = pennon.blob_array([b"a", None, b"c", b"d"])
    fixed = pa.FixedSizeListArray.from_arrays(blobs, 2)
    views = pa.ListViewArray.from_arrays([2, 0], [2, 3], blobs)
    pennon.write_dataset(pa.table({"fixed": fixed, "views": views}), tmp_path / "lists")
    for library in pennon, lance:
        read = library.dataset(tmp_path / "lists").to_table(blob_handling="all_binary")
        assert read["fixed"].to_pylist() == [[b"a", None], [b"c", b"d"]]
        assert read["views"].to_pylist() == [[b"c", b"d"], [b"a", None, b"c"]]
    maps = pa.MapArray.from_arrays([0, 4], pa.array(list("abcd")), blobs)
    with pytest.raises(ValueError, match="a map cannot hold blobs"):
        pennon.write_dataset(pa.table({"m": maps}), tmp_path / "maps")


@writers
@readers
@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_the_first_blob_version_is_read_through_the_same_calls(path, writer, reader, version):
    values = [b"one", None, b"", noise(100 * KIB), noise(9 * MIB)]
    writer.write_dataset(marked(values, V1), path, data_storage_version=version)
    ds = reader.dataset(path)
    assert contents(ds) == ds.to_table(blob_handling="all_binary")["b"].to_pylist() == values
    assert ("kind" in descriptors(ds)[0]) == (version == "2.2")
    if reader is pennon:
        assert [d and d["size"] for d in descriptors(ds)] == [3, None, 0, 100 * KIB, 9 * MIB]


def nested_table(library):
    blobs = library.blob_array([b"unused", b"a", None, noise(70 * KIB), b"", b"hidden", b"z"])
    hide = pa.array([False, False, False, True, False])
    lists = pa.ListArray.from_arrays([1, 3, 3, 5, 6, 7], blobs, mask=hide)
    structs = pa.StructArray.from_arrays([blobs[1:6], pa.array(range(5))], ["x", "n"], mask=hide)
    return pa.table({"l": lists, "s": structs})


NESTED_LISTS = [[b"a", None], [], [noise(70 * KIB), b""], None, [b"z"]]
NESTED_FIELDS = [b"a", None, noise(70 * KIB), None, b"hidden"]


@writers
def test_blobs_sit_inside_lists_and_structs(tmp_path, path, writer):
    writer.write_dataset(nested_table(writer), path)
    ds = pennon.dataset(path)
    assert contents(ds, "s.x") == NESTED_FIELDS
    assert contents(ds, "l") == [blobs or [] for blobs in NESTED_LISTS]
    assert [f and f.read() for f in ds.take_blobs("l", indices=[0])[0]] == [b"a", None]
    chosen = ds.to_table({"x": "s.x"}, blob_handling="all_binary")
    assert chosen["x"].to_pylist() == NESTED_FIELDS
    pennon.write_dataset(ds, tmp_path / "copy")
    for library in pennon, lance:
        for table in path, tmp_path / "copy":
            read = library.dataset(table).to_table(blob_handling="all_binary")
            assert read["l"].to_pylist() == NESTED_LISTS
            assert [s and s["x"] for s in read["s"].to_pylist()] == NESTED_FIELDS


def test_a_descriptor_scan_reads_no_blob_bytes(path, five):
    inline = [noise(60 * KIB, seed) for seed in range(20)]
    pennon.write_dataset(table_of(five[0] + inline + [b""] * 2000), path, **ANYWHERE)
    for file in [*sidecars(path), path.parent / "out side.bin"]:
        file.unlink()
    ds = pennon.dataset(path)
    ds.count_rows("id = 0")  # Reads the file's tail, which is a guess at its metadata.
    ds.io_stats_incremental()
    assert ds.to_table(["id"], "b.size > 100000 and id < 9")["id"].to_pylist() == [1, 2]
    assert ds.count_rows("b is null") == 1
    ds.io_stats_incremental()
    assert len(ds.to_table(["b"])) == 2025
    assert ds.io_stats_incremental().read_bytes < 80 * KIB


def test_neighbouring_packed_blobs_take_a_few_reads(path):
    values = [bytes([n % 251]) * (64 * KIB + 1 + n) for n in range(1000)]
    ds = pennon.write_dataset(table_of(values), path)
    files = ds.take_blobs("b", indices=range(1000))
    ds.io_stats_incremental()
    assert [data for _, data in pennon.read_blob_files(files)] == values
    assert ds.io_stats_incremental().read_iops <= 2 * max(4, os.cpu_count())
    assert contents(ds) == values


def test_rows_are_chosen_by_index_id_or_address_in_the_order_given(path):
    values = [noise(n * 9000) for n in range(12)]
    options = {"max_rows_per_file": 5, "enable_stable_row_ids": True}
    ds = pennon.write_dataset(table_of(values), path, **options)
    ds.delete("id = 1")
    order = [11, 0, 7, 11, 2]
    addresses = [(n // 5 << 32) + n % 5 for n in order]
    expected = list(zip(addresses, [values[n] for n in order], strict=True))
    for rows in {"ids": order}, {"addresses": addresses}, {"indices": [10, 0, 6, 10, 1]}:
        assert ds.read_blobs("b", **rows) == lance.dataset(path).read_blobs("b", **rows) == expected
        assert [file.read() for file in ds.take_blobs("b", **rows)] == [b for _, b in expected]
    requests = [(11, 5000, 70000), (2, 0, 0), (11, 1, 2)]
    theirs = lance.dataset(path).read_blob_ranges("b", requests, selector="ids")
    assert ds.read_blob_ranges("b", requests, selector="ids") == theirs
    assert ds.take_blobs("b", indices=[]) == ds.read_blobs("b", ids=[]) == []
    for rows in {"ids": [0, 1]}, {"indices": [11]}, {"addresses": [9 << 32]}, {}:
        with pytest.raises(ValueError, match=r"deleted|range|exactly one"):
            ds.take_blobs("b", **rows)
    with pytest.raises(ValueError, match="is not a blob"):
        ds.take_blobs("label", indices=[0])


def test_files_seek_and_read_only_what_is_asked(path):
    values = [noise(size) for size in (50 * KIB, 300 * KIB, 6 * MIB)]
    ds, rng = pennon.write_dataset(table_of(values), path), random.Random(1)
    for file, value in zip(ds.take_blobs("b", indices=[0, 1, 2]), values, strict=True):
        twin = io.BytesIO(value)
        for _ in range(200):
            at, size = rng.randrange(len(value) + 9), rng.choice([0, 1, 5000, 70000])
            assert file.seek(at - len(value), io.SEEK_END) == twin.seek(at)
            assert (file.read(size), file.readline()) == (twin.read(size), twin.readline())
            assert file.tell() == twin.tell()
        ds.io_stats_incremental()
        assert file.read_range(40000, 10) == value[40000:40010]
        assert ds.io_stats_incremental().read_bytes < 16 * KIB
        with pytest.raises(ValueError, match="exceed"):
            file.read_range(len(value), 1)
        file.close()
        with pytest.raises(ValueError, match="closed"):
            file.read()


def test_pillow_wave_and_zipfile_read_blob_files(path):
    picture, sound, archive, tiny = (io.BytesIO() for _ in range(4))
    image = Image.frombytes("RGB", (200, 200), noise(120000))
    image.save(picture, "PNG")
    with wave.open(sound, "wb") as out:
        out.setparams((1, 2, 8000, 0, "NONE", ""))
        out.writeframes(noise(16000))
    with zipfile.ZipFile(archive, "w") as out:
        out.writestr("inner", noise(5 * MIB))
    zipfile.ZipFile(tiny, "w").close()
    values = [file.getvalue() for file in (picture, sound, archive, tiny)]
    files = pennon.write_dataset(table_of(values), path).take_blobs("b", indices=range(4))
    assert Image.open(files[0]).tobytes() == image.tobytes()
    with wave.open(files[1]) as heard:
        assert heard.readframes(8000) == noise(16000)
    assert zipfile.ZipFile(files[2]).read("inner") == noise(5 * MIB)
    assert zipfile.ZipFile(files[3]).namelist() == []


def test_materialised_batches_are_bounded_in_bytes(path):
    values = [noise(100 * KIB, seed) for seed in range(30)] + [noise(MIB), None]
    ds = pennon.write_dataset(table_of(values), path)
    batches = list(ds.to_batches(blob_handling="all_binary", batch_size_bytes=512 * KIB))
    assert pa.Table.from_batches(batches)["b"].to_pylist() == values
    assert all(len(batch) == 1 or batch["b"].nbytes <= 512 * KIB for batch in batches)
    ds.io_stats_incremental()
    one = ds.to_table(["b"], "id = 3 and b.size > 9", blob_handling="all_binary")
    assert one.to_pydict() == {"b": [values[3]]}
    assert ds.io_stats_incremental().read_bytes < 200 * KIB
    assert ds.take([31, 3], ["b"], blob_handling="all_binary")["b"].to_pylist() == [None, values[3]]


def test_pandas_gets_files_bytes_or_descriptors(path):
    ds = pennon.write_dataset(table_of([b"a", None, b"ccc"]), path)
    assert [file and file.read() for file in ds.to_pandas(filter="id > 0")["b"]] == [None, b"ccc"]
    assert list(ds.to_pandas(blob_mode="bytes")["b"]) == [b"a", None, b"ccc"]
    assert ds.to_pandas(blob_mode="descriptions")["b"][2]["size"] == 3
    assert list(ds.to_pandas()) == ["id", "label", "b"]


def test_duckdb_and_polars_query_a_blob_table(path, five):
    ds = pennon.write_dataset(table_of(five[0]), path, **ANYWHERE)
    assert ds.schema == ds.to_table().schema
    assert duckdb.sql("select id from ds where b.size > 1000").fetchall() == [(1,), (2,)]
    frame = pl.scan_pyarrow_dataset(ds).filter(pl.col("id") < 2).collect()
    assert frame["b"].struct.field("size").to_list() == [2, 204800]


@writers
def test_writing_a_dataset_copies_its_blobs(tmp_path, path, five, writer):
    values, expected = five
    writer.write_dataset(table_of(values, writer), path, **ANYWHERE)
    ds = trusting(path)
    pennon.write_dataset(ds, tmp_path / "all")
    pennon.write_dataset(ds.scanner(filter="id in (1, 3)"), tmp_path / "some")
    pennon.write_dataset(ds, tmp_path / "ingested", external_blob_mode="ingest")
    with pytest.raises(ValueError, match="descriptors"):
        pennon.write_dataset(ds.to_table(), tmp_path / "descriptors")
    with pytest.raises(ValueError, match="descriptors"):
        pennon.write_dataset(ds.to_table(), path, mode="append")
    shutil.rmtree(path)
    both_read(tmp_path / "all", dict(enumerate(expected)))
    both_read(tmp_path / "some", {1: expected[1], 3: expected[3]})
    (tmp_path / "out side.bin").unlink()
    both_read(tmp_path / "ingested", dict(enumerate(expected)))


def test_streams_and_blob_files_are_written(tmp_path, path):
    values = [b"", b"small", noise(MIB), noise(8 * MIB), noise(17 * MIB + 5)]
    streams = table_of([io.BytesIO(value) for value in values])
    ds = pennon.write_dataset(streams, path)
    assert [d["kind"] for d in descriptors(ds)] == [0, 0, 1, 2, 2]
    with pytest.raises(ValueError, match="only once"):
        pennon.write_dataset(streams, path, mode="append")
    pennon.write_dataset(table_of(ds.take_blobs("b", indices=range(5))), tmp_path / "copy")
    both_read(tmp_path / "copy", dict(enumerate(values)))
    digest = hashlib.file_digest(ds.take_blobs("b", indices=[4])[0], "md5")
    assert digest.digest() == hashlib.md5(values[4]).digest()


def test_a_failed_write_leaves_no_sidecars(path):
    class Failing:
        def read(self, size):
            raise ZeroDivisionError

    pennon.write_dataset(table_of([b"a"]), path)
    before = set(path.rglob("*"))
    with pytest.raises(ZeroDivisionError):
        pennon.write_dataset(table_of([noise(5 * MIB), noise(MIB), Failing()]), path, mode="append")
    assert set(path.rglob("*")) == before


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"data": b"a", "uri": "file:///a"}, "either data"),
        ({}, "either data"),
        ({"uri": "file:///a", "position": 1}, "range"),
        ({"uri": "file:///a", "position": 1, "size": 0}, "range"),
        ({"uri": "relative/a"}, "absolute"),
        ({"uri": "pennon-loan:00000000000000000000000000000000/0"}, "no longer open"),
    ],
)
def test_a_bad_value_is_refused_with_its_column_and_row(path, value, message):
    kind = pennon.BlobType()
    blobs = kind.wrap_array(pa.array([{"data": b"fine"}, value], kind.storage_type))
    with pytest.raises(ValueError, match=f'"b": row 1: .*{message}'):
        pennon.write_dataset(pa.table({"b": blobs}), path, **ANYWHERE)


def test_null_empty_and_missing_are_three_things(tmp_path, path):
    (tmp_path / "empty").write_bytes(b"")
    (tmp_path / "digits").write_bytes(b"0123456789")
    part = pennon.Blob.from_uri((tmp_path / "digits").as_uri(), 2, 3)
    values = [None, b"", str(tmp_path / "empty"), part, (tmp_path / "missing").as_uri()]
    with pytest.raises(ValueError, match="allow_external_blob_outside_bases"):
        pennon.write_dataset(table_of(values), path)
    ds = pennon.write_dataset(table_of(values), path, **ANYWHERE)
    for library in pennon, lance:
        read = trusting(path, library).read_blobs("b", indices=[0, 1, 2, 3])
        assert [data for _, data in read] == [None, b"", b"", b"234"]
    with pytest.raises(NotFoundError, match="missing"):
        ds.take_blobs("b", indices=[4])[0].read()
    with pytest.raises(NotFoundError, match="missing"):
        ds.to_table(blob_handling="all_binary")


def test_uris_under_a_base_are_stored_relative_to_it(tmp_path, path):
    base = tmp_path / "media"
    (base / "a b").mkdir(parents=True)
    (base / "a b" / "c").write_bytes(b"in the base")
    bases = [lance.DatasetBasePath(base.as_uri(), "media")]
    lance.write_dataset(table_of([b"x"], lance), path, initial_bases=bases)
    ds = pennon.write_dataset(table_of([(base / "a b" / "c").as_uri()]), path, mode="append")
    ds.optimize.compact_files()
    assert (descriptors(ds)[1]["blob_id"], descriptors(ds)[1]["blob_uri"]) == (1, "a b/c")
    copy = pennon.write_dataset(ds, tmp_path / "copy")
    assert contents(copy) == contents(ds) == contents(lance.dataset(path)) == [b"x", b"in the base"]


def test_a_reader_limits_external_uris_to_prefixes(tmp_path, path):
    shared, private = tmp_path / "shared", tmp_path / "shared-not"
    for folder in shared, private:
        folder.mkdir()
        (folder / "file").write_bytes(folder.name.encode())
    (shared / "link").symlink_to(private / "file")
    os.mkfifo(shared / "pipe")
    names = ["file", "../shared-not/file", "%2E%2E/shared-not/file", "link", "pipe"]
    uris = [f"{shared.as_uri()}/{name}" for name in names] + [(private / "file").as_uri()]
    pennon.write_dataset(table_of(uris), path, **ANYWHERE)
    opened = pennon.dataset(path, external_blob_prefixes=[shared])
    opened.update({"label": "'changed'"})
    appended = pennon.write_dataset(table_of([b"x"]), opened, mode="append")
    for ds in opened, pickle.loads(pickle.dumps(opened)), opened.checkout_version(1), appended:
        assert ds.read_blobs("b", indices=[0])[0][1] == b"shared"
        for row in 1, 2, 3, 5:
            with pytest.raises(ValueError, match="external_blob_prefixes"):
                ds.read_blobs("b", indices=[row])
    with pytest.raises(ValueError, match="not a regular file"):
        opened.read_blobs("b", indices=[4])
    closed = pickle.loads(pickle.dumps(pennon.dataset(path, external_blob_prefixes=[])))
    with pytest.raises(ValueError, match="external_blob_prefixes"):
        closed.to_table(blob_handling="all_binary")
    with pytest.raises(ValueError, match="external_blob_prefixes"):
        pennon.write_dataset(closed, tmp_path / "copy", external_blob_mode="ingest")


@pytest.mark.parametrize("size", [3000, 50 * KIB, 200 * KIB, 5 * MIB])
def test_a_flipped_bit_is_an_error_on_every_read_of_it(path, size):
    value = noise(size)
    pennon.write_dataset(table_of([b"intact", value]), path)
    (file,) = sidecars(path) or path.rglob("*.lance")
    stored = bytearray(file.read_bytes())
    stored[stored.index(value) + size - 1000] ^= 4
    file.write_bytes(stored)
    ds = pennon.dataset(path)
    (blob,) = ds.take_blobs("b", indices=[1])
    for read in [
        blob.read,
        lambda: blob.read_range(size - 1000, 1),
        lambda: contents(ds),
        lambda: ds.to_table(blob_handling="all_binary"),
        lambda: pennon.write_dataset(ds, path.parent / "copy"),
        ds.validate,
    ]:
        with pytest.raises(CorruptionError, match=file.name):
            read()
    assert ds.read_blobs("b", indices=[0]) == [(0, b"intact")]
    if size > 3000:
        assert blob.read_range(0, 100) == value[:100]


def test_a_marker_that_pylance_ignored_leaves_a_plain_column(path):
    table = marked([b"plain", None], {"lance-encoding:blob-v2": "true"})
    lance.write_dataset(table, path)
    ds = pennon.write_dataset(table, path, mode="append")
    assert ds.to_table()["b"].to_pylist() == [b"plain", None] * 2

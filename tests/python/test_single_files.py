"""`pennon.file`: single Lance files, both ways with pylance."""

import os
import subprocess
import sys
import uuid

import lance
import lance.file
import numpy as np
import pyarrow as pa
import pytest
from arrays import random_field, random_table
from comparison import assert_same, assert_same_values
from servers import BUCKET, s3_options, s3_server

import pennon
import pennon.file
from pennon.errors import (
    CorruptionError,
    InvalidInputError,
    NotFoundError,
    OutOfRangeError,
    SchemaMismatchError,
    UnsupportedError,
)
from pennon.file import LanceFileReader, LanceFileSession, LanceFileWriter

VERSIONS = ["2.0", "2.1", "2.2"]
LIBRARIES = [pennon, lance]
BLOB = pa.field("b", pa.large_binary(), metadata={"lance-encoding:blob": "true"})


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(0, 1000, count)
    text = pa.array(numbers, mask=numbers % 7 == 0).cast(pa.string())
    offsets = np.arange(count + 1) // 2
    columns = {
        "id": np.arange(count),
        "pair": pa.StructArray.from_arrays([pa.array(numbers), text], ["n", "text"]),
        "words": pa.ListArray.from_arrays(offsets, text),
        "vector": pa.FixedSizeListArray.from_arrays(rng.random(count * 40, np.float32), 40),
    }
    return pa.table(columns, metadata={"by": "test"})


def write(path, table, library=pennon, **options):
    with library.file.LanceFileWriter(str(path), **options) as writer:
        writer.write_batch(table)
    return writer


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "f.lance")


def plain(described):
    """pylance's objects and ours as the same data, without the words for encodings."""
    if isinstance(described, list):
        return [plain(item) for item in described]
    if isinstance(described, int | pa.Schema):
        return described
    names = [name for name in dir(described) if name[0] != "_" and name != "encoding"]
    return {name: plain(getattr(described, name)) for name in names}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_both_read_the_same_of_a_file(library, version, path):
    table = rows(70_000)
    with library.file.LanceFileWriter(path, version=version) as writer:
        assert writer.add_global_buffer(b"first") == 1
        for batch in table.to_batches(30_000):
            writer.write_batch(batch)
        writer.add_schema_metadata("late", "é")
        assert writer.add_global_buffer(bytes(100_000)) == 2
        assert writer.close() == 70_000
    assert writer.size_bytes == os.path.getsize(path)
    ours, theirs = LanceFileReader(path), lance.file.LanceFileReader(path)
    assert plain(ours.metadata()) == plain(theirs.metadata())
    assert plain(ours.file_statistics()) == plain(theirs.file_statistics())
    assert ours.file_statistics().columns[-1].num_pages > 1
    assert ours.metadata().schema.metadata == {b"by": b"test", b"late": "é".encode()}
    for index in range(len(ours.metadata().global_buffers)):
        assert ours.read_global_buffer(index) == theirs.read_global_buffer(index)
    picks = np.unique(np.random.default_rng(1).integers(0, 70_000, 500)).tolist()
    for reader in ours, theirs:
        assert (reader.num_rows(), reader.read_global_buffer(1)) == (70_000, b"first")
        batches = list(reader.read_all(batch_size=9000).to_batches())
        assert [len(batch) for batch in batches] == [9000] * 7 + [7000]
        assert pa.Table.from_batches(batches) == table
        assert reader.read_range(45_000, 20_001).to_table() == table.slice(45_000, 20_001)
        assert reader.take_rows(picks, batch_size=64).to_table() == table.take(picks)
        assert len(reader.take_rows([]).to_table()) == len(reader.read_range(9, 0).to_table()) == 0
    for columns in ["words", "pair.text", "id"], ["pair.text", "pair.n"], ["id", "id"]:
        ours, theirs = (it.file.LanceFileReader(path, columns=columns) for it in LIBRARIES)
        assert ours.take_rows(picks).to_table() == theirs.take_rows(picks).to_table()
        assert ours.metadata().schema == table.schema


@pytest.mark.parametrize("seed", range(24))
def test_any_type_comes_back(seed, path):
    rng, version = np.random.default_rng(seed), VERSIONS[seed % 3]
    schema = pa.schema([random_field(rng, f"c{n}", 2, version) for n in range(4)])
    given, twin = random_table(rng, schema, 700)
    write(path, given, version=version)
    assert_same(LanceFileReader(path).read_all(batch_size=300).to_table(), twin)
    assert_same_values(LanceFileReader(path).take_rows([5]).to_table(), twin.slice(5, 1))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_marked_blobs_and_reserved_names_go_both_ways(library, version, path):
    values = [b"xy", None, b"", bytes(200_000)]
    table = pa.table([values, range(4)], pa.schema([BLOB, ("_rowid", pa.int64())]))
    write(path, table, library, version=version)
    for reader in (it.file.LanceFileReader for it in LIBRARIES):
        assert reader(path).read_all().to_table() == table
        assert reader(path, columns=["_rowid", "b"]).take_rows([3]).to_table() == (
            table.select([1, 0]).slice(3)
        )


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_file_becomes_a_data_file_and_data_files_are_read(library, version, tmp_path):
    def table(seed):
        blobs = [bytes([seed]) * size for size in (0, 9, 70_000, 5 << 20)]
        field = pennon.blob_field("b") if version == "2.2" else BLOB
        column = pennon.blob_array(blobs) if version == "2.2" else pa.array(blobs, BLOB.type)
        documents = pa.array([f'{{"n":{seed}}}'] * 4, pa.json_())
        return rows(4, seed).append_column("j", documents).append_column(field, column), blobs

    (old, _), (new, blobs) = table(1), table(2)
    ds = library.write_dataset(old, tmp_path, data_storage_version=version)
    (own,) = (tmp_path / "data").glob("*.lance")
    found = LanceFileReader(own).read_all().to_table()
    assert found.drop_columns("b") == old.drop_columns("b")
    assert found["b"] == lance.file.LanceFileReader(str(own)).read_all().to_table()["b"]

    write(tmp_path / "data/new.lance", new, schema=ds.schema, version=version)
    like = lance.dataset(tmp_path).get_fragments()[0].data_files()[0]
    numbers = like.file_major_version, like.file_minor_version
    file = lance.fragment.DataFile("new.lance", like.fields, like.column_indices, *numbers)
    append = lance.LanceOperation.Append([lance.FragmentMetadata(0, [file], 4)])
    lance.LanceDataset.commit(str(tmp_path), append, read_version=1)
    for ds in (it.dataset(tmp_path) for it in LIBRARIES):
        assert ds.to_table(offset=4).drop_columns("b") == new.drop_columns("b")
        assert [it.read() for it in ds.take_blobs("b", indices=[5, 6, 7])] == blobs[1:]


def test_a_file_appears_whole_or_not_at_all(path, tmp_path):
    write(path, rows(3))
    with pytest.raises(KeyError), LanceFileWriter(path) as writer:
        writer.write_batch(rows(70_000))
        assert LanceFileReader(path).num_rows() == 3
        raise KeyError
    LanceFileWriter(path).write_batch(rows(5))
    assert os.listdir(tmp_path) == ["f.lance"]
    assert LanceFileReader(path).read_all().to_table() == rows(3)
    write(path, rows(3, seed=1))
    assert LanceFileReader(path).read_all().to_table() == rows(3, seed=1)


def test_rows_are_converted_or_refused_as_in_an_append(path):
    schema = pa.schema([pa.field("n", pa.int8(), False), ("v", pa.list_(pa.float32(), 1))])
    with LanceFileWriter(path, schema, max_page_bytes=9) as writer:
        writer.write_batch([{"n": 1, "v": [0.1]}])
        for wrong in {"n": [2, 300]}, {"n": [2, None]}, {"n": [2], "other": [1]}:
            with pytest.raises(SchemaMismatchError):
                writer.write_batch(pa.table(wrong))
        writer.write_batch(pa.table({"n": [3]}))
    with pytest.raises(InvalidInputError, match="closed"):
        writer.write_batch(pa.table({"n": [4]}))
    expected = pa.table({"n": [1, 3], "v": [[0.1], None]}, schema)
    assert LanceFileReader(path).read_all().to_table() == expected


def test_ordered_categories_stay_so(path):
    sizes = pa.DictionaryArray.from_arrays([1, 1], ["small", "large"], ordered=True)
    for schema in None, pa.schema({"size": sizes.type}):
        write(path, pa.table({"size": sizes}), schema=schema)
        assert LanceFileReader(path).read_all().to_table()["size"].chunk(0) == sizes


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_file_may_have_no_rows(library, path):
    library.file.LanceFileWriter(path, rows(0).schema).close()
    for reader in (it.file.LanceFileReader(path) for it in LIBRARIES):
        assert reader.read_all().to_table() == reader.take_rows([]).to_table() == rows(0)


def test_mistakes_are_named(path, tmp_path):
    write(path, rows(3))
    reader = LanceFileReader(path)
    (tmp_path / "text").write_text("words")
    for call, error, words in [
        (lambda: LanceFileReader(tmp_path / "absent"), NotFoundError, "absent"),
        (lambda: LanceFileReader(tmp_path), NotFoundError, "is a folder"),
        (lambda: LanceFileReader(tmp_path / "text"), CorruptionError, "not a Lance file"),
        (lambda: LanceFileReader(path, columns=["zz"]), InvalidInputError, "zz"),
        (lambda: LanceFileReader(path, columns=[]), InvalidInputError, "at least one"),
        (lambda: LanceFileReader(path, table_id=["t"]), ValueError, "both"),
        (lambda: reader.take_rows([2, 0]), InvalidInputError, "ascending"),
        (lambda: reader.take_rows([3]), OutOfRangeError, "has 3 rows"),
        (lambda: reader.read_range(2, 2**64 - 1), OutOfRangeError, "has 3 rows"),
        (lambda: reader.read_all(batch_size=0), ValueError, "batch_size"),
        (lambda: reader.read_global_buffer(9), OutOfRangeError, "buffer 9"),
        (lambda: LanceFileWriter(path).close(), InvalidInputError, "needs a schema"),
        (lambda: LanceFileWriter(path, version="0.1"), UnsupportedError, "legacy"),
        (lambda: LanceFileWriter(path, zz=1), TypeError, "zz"),
        (lambda: LanceFileWriter(tmp_path), InvalidInputError, "is a folder"),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert reader.read_all().to_table() == rows(3)


def test_damage_is_an_error(path):
    table = rows(50)
    write(path, table)
    with open(path, "rb") as file:
        intact = file.read()
    caught = 0
    for at in range(0, len(intact), 37):
        with open(path, "wb") as file:
            file.write(intact[:at] + bytes([intact[at] ^ 16]) + intact[at + 1 :])
        try:
            reader = LanceFileReader(path)
            assert (reader.metadata().num_rows, reader.read_all().to_table()) == (50, table)
        except (CorruptionError, UnsupportedError):
            caught += 1
    assert caught > 200


@pytest.fixture(params=["disk", "memory", "s3"])
def base(request, tmp_path):
    if request.param == "s3":
        with s3_server() as port:
            yield f"s3://{BUCKET}/a b", s3_options(port)
    else:
        yield str(tmp_path / "a b") if request.param == "disk" else f"memory://{uuid.uuid4()}", {}


def test_a_session_works_on_any_store(base, tmp_path):
    session, local = LanceFileSession(*base), tmp_path / "local"
    for count in 9, 5:
        with session.open_writer("x/100%.lance", version="2.1") as writer:
            writer.write_batch(rows(count))
        reader = session.open_reader("x/100%.lance", ["id"])
        assert reader.read_all().to_table() == rows(count).select(["id"])
    for content in b"", np.random.default_rng(0).bytes(9 << 20):
        local.write_bytes(content)
        session.upload_file(local, "x/y/raw")
        session.download_file("x/y/raw", tmp_path / "back")
        assert (tmp_path / "back").read_bytes() == content
    with session.open_writer("top", schema=rows(0).schema):
        pass
    sessions = [session] + [lance.file.LanceFileSession(*base) for _ in base[1:] if base[1]]
    for each in sessions:
        assert each.list() == ["top", "x/100%.lance", "x/y/raw"]
        assert vars(each.list_with_delimiter("x/")) == {
            "common_prefixes": ["x/y"],
            "objects": ["x/100%.lance"],
        }
        assert [each.contains(it) for it in ("top", "/top", "x", "z")] == [True, True, False, False]
        assert (each.size("x/y/raw"), each.read_range("x/y/raw", 5, 3)) == (9 << 20, content[5:8])
        assert each.list("z") == []
    session.delete_file("top")
    for call, error in [
        (lambda: session.delete_file("top"), NotFoundError),
        (lambda: session.download_file("top", local), NotFoundError),
        (lambda: session.upload_file(tmp_path / "absent", "top"), NotFoundError),
        (lambda: session.read_range("x/y/raw", 1, 9 << 20), OutOfRangeError),
        (lambda: session.open_writer("../out"), InvalidInputError),
    ]:
        with pytest.raises(error):
            call()
    assert (session.list("x"), local.read_bytes()) == (session.list(), content)


def test_the_command_imports_a_file_but_not_one_of_a_table(path, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "pennon", "import", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    write(path, rows(100), lance)
    assert run(path, tmp_path / "t").returncode == 0
    assert lance.dataset(tmp_path / "t").to_table() == rows(100)
    (own,) = (tmp_path / "t/data").iterdir()
    assert "may hold deleted rows" in run(own, tmp_path / "u").stderr
    assert "may hold deleted" in run(tmp_path / "t", tmp_path / "u", "--format", "lance").stderr
    assert run(own, tmp_path / "u", "--format", "lance").returncode == 0

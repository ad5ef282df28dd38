"""Encodings that the writer chooses only for large pages, and their shortcuts."""

import lance
import numpy as np
import pyarrow as pa
import pytest
from arrays import random_field, random_table
from comparison import assert_same

import pennon

ROWS = 300_000


def encodings(ds):
    return {name: " ".join(found) for name, _, found, _ in ds._table.column_storage()}


def repeated_values():
    """Columns of some 20,000 distinct values each, whose dictionaries are hundreds of kilobytes."""
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyzé日"))
    words = pa.array("".join(rng.choice(letters, n)) for n in rng.integers(0, 14, 20_000))
    nulls = rng.random(ROWS) < 0.2
    offsets = np.cumsum(np.r_[0, rng.integers(0, 4, ROWS)], dtype=np.int32)

    def some(values, count=ROWS, mask=None):
        skewed = rng.integers(0, len(values), count) >> 6 * rng.integers(0, 2, count)
        return values.take(pa.array(skewed, mask=mask))

    return pa.table(
        {
            "word": some(words),
            "large": some(words, mask=nulls).cast(pa.large_binary()),
            "list": pa.ListArray.from_arrays(
                offsets, some(words, offsets[-1]), mask=pa.array(nulls)
            ),
            "number": some(pa.array(rng.integers(-(2**63), 2**63 - 1, 20_000)), mask=nulls),
        }
    )


def hinted(data):
    """So that pylance too makes dictionaries, and leaves them uncompressed."""
    hints = {"dict-size-ratio": "0.99", "dict-values-compression": "none"}
    hints = {f"lance-encoding:{key}": value for key, value in hints.items()}
    return data.cast(pa.schema(field.with_metadata(hints) for field in data.schema))


@pytest.mark.parametrize("version", ["2.1", "2.2"])
@pytest.mark.parametrize("writer", [pennon, lance])
def test_the_first_takes_from_a_large_dictionary_equal_later_ones(writer, version, tmp_path):
    data, rng = repeated_values(), np.random.default_rng(1)
    writer.write_dataset(
        hinted(data), tmp_path, max_rows_per_file=200_000, data_storage_version=version
    )
    assert "dictionary" in encodings(pennon.dataset(tmp_path))["word"]
    views = pa.schema([("word", pa.string_view())])
    for count in [1, 2, 5, 40] * 4:
        ds = pennon.dataset(tmp_path)
        for picks in rng.integers(0, ROWS, (30, count)):
            viewed = ds.take(picks, ["word"], output_schema=views)
            assert viewed["word"].to_pylist() == data["word"].take(picks).to_pylist()
            assert ds.take(picks) == data.take(picks)
    assert pennon.dataset(tmp_path).to_table() == lance.dataset(tmp_path).to_table() == data


@pytest.mark.parametrize("column", ["word", "large", "list", "number"])
def test_a_first_take_reads_a_small_part_of_a_large_dictionary(column, tmp_path):
    data = repeated_values().select([column])
    assert "dictionary" in encodings(pennon.write_dataset(data, tmp_path))[column]
    ds = pennon.dataset(tmp_path)
    assert ds.take([150_000]) == data.take([150_000])
    assert ds.io_stats_incremental().read_bytes < 60_000
    for row in range(0, ROWS, 3000):
        ds.take([row])
    ds.io_stats_incremental()
    assert ds.take([77]) == data.take([77])
    assert ds.io_stats_incremental().read_iops == 1


@pytest.mark.parametrize("writer", [pennon, lance])
def test_a_damaged_dictionary_is_noticed_by_a_first_take(writer, tmp_path):
    data = repeated_values().select(["word"])[200_000:]
    writer.write_dataset(hinted(data), tmp_path, data_storage_version="2.1")
    (file,) = tmp_path.glob("data/*.lance")
    row = next(n for n, word in enumerate(data["word"]) if len(word.as_py()) > 10)
    word = data["word"][row].as_py().encode()
    file.write_bytes(file.read_bytes().replace(word, b"\xff" + word[1:]))
    with pytest.raises(pennon.errors.CorruptionError, match=r"checksum|UTF-8"):
        pennon.dataset(tmp_path).take([row])


@pytest.mark.parametrize("version", ["2.1", "2.2"])
@pytest.mark.parametrize(("size", "layout"), [(784, "mini-block"), (9000, "full-zip")])
def test_small_images_are_compressed_by_lz4(size, layout, version, tmp_path):
    rng, rows = np.random.default_rng(2), 20_000_000 // size
    pixels = rng.integers(0, 256, (rows, size), np.uint8)
    pixels[:, size // 2 :] = 0
    images = [image[: size - n % 50].tobytes() if n % 97 else b"" for n, image in enumerate(pixels)]
    data = pa.table({"image": pa.array(images, mask=rng.random(rows) < 0.05)})
    ds = pennon.write_dataset(data, tmp_path, data_storage_version=version)
    assert encodings(ds)["image"] == f"{layout} variable lz4"
    assert sum(file.stat().st_size for file in tmp_path.glob("data/*")) < 0.7 * data.nbytes
    picks = rng.integers(0, rows, 200).tolist()
    for reader in ds, lance.dataset(tmp_path):
        assert reader.to_table() == data
        assert reader.take(picks) == data.take(picks)


@pytest.mark.parametrize("seed", range(12))
def test_narrow_columns_of_any_type_survive_being_copied_beside_a_wide_one(seed, tmp_path):
    rng = np.random.default_rng(seed)
    schema = pa.schema(random_field(rng, f"c{n}", n % 4) for n in range(8))
    given, expected = zip(*(random_table(rng, schema, 40) for _ in range(12)), strict=True)
    wide = pa.FixedSizeListArray.from_arrays(rng.random(40 * 20_000, np.float32), 20_000)
    batches = [batch for part in given for batch in part.append_column("wide", wide).to_batches()]
    ds = pennon.write_dataset(pa.Table.from_batches(batches), tmp_path)
    assert_same(ds.to_table(schema.names), pa.concat_tables(expected))


def test_a_character_that_is_split_between_two_strings_is_refused(tmp_path):
    halves = pa.array([b"ok \xc3", b"\xa9"]).view(pa.string())
    with pytest.raises(ValueError, match="not UTF-8"):
        pennon.write_dataset({"text": halves}, tmp_path)


@pytest.mark.parametrize("flags", [["Y", "N"], ["Y", "", "N"], ["", "NO"], ["Y", None, "N"]])
def test_flags_of_one_letter_are_told_from_others(flags, tmp_path):
    data = pa.table(
        {"flag": pa.array(flags).take(np.random.default_rng(3).choice(len(flags), ROWS))}
    )
    ds = pennon.write_dataset(data, tmp_path, max_rows_per_file=100_001)
    assert "dictionary" in encodings(ds)["flag"]
    assert ds.to_table() == data
    assert ds.take([ROWS - 1, 7, 100_001]) == data.take([ROWS - 1, 7, 100_001])

"""Tables written by earlier releases of pylance read equal, and can be appended to."""

import os
import subprocess
import sys

import lance
import numpy as np
import pyarrow as pa
import pytest
from arrays import random_table
from comparison import assert_same
from side_tools import with_pylance

import pennon
from pennon.errors import UnsupportedError

POINT = pa.struct([("x", pa.float64()), ("label", pa.string())])
TYPES = [pa.bool_(), pa.int8(), pa.int64(), pa.uint32(), pa.float32(), pa.decimal128(9, 2)]
TYPES += [pa.date32(), pa.timestamp("us", "UTC"), pa.string(), pa.string(), pa.large_binary()]
TYPES += [pa.binary(16), pa.list_(pa.float32(), 96), pa.list_(pa.string())]
TYPES += [pa.list_(pa.list_(pa.int32())), pa.dictionary(pa.int32(), pa.string())]
SCHEMA = pa.schema([*((f"c{i}", t) for i, t in enumerate(TYPES)), pa.field("point", POINT, False)])

WRITER = """
import sys, lance, pyarrow as pa
release, folder, *variants = sys.argv[1:]
assert lance.__version__ == release, lance.__version__
table = pa.ipc.open_stream(f"{folder}/rows.arrows").read_all()
for variant in variants:
    ds = lance.write_dataset(table, f"{folder}/{variant}", max_rows_per_file=3072, **eval(variant))
    ds.delete("id % 7 = 3")
"""
NAMING = ["dict(enable_v2_manifest_paths=False)", "dict(enable_v2_manifest_paths=True)"]
STABLE_IDS = "dict(enable_stable_row_ids=True)"
V2_0, V2_1 = (f"dict(data_storage_version='{version}')" for version in ("2.0", "2.1"))
RELEASES = {
    "0.25.0": [*NAMING, "dict(enable_move_stable_row_ids=True)"],
    "0.39.0": [*NAMING, STABLE_IDS, V2_1],
    "1.0.0": [*NAMING, STABLE_IDS, V2_1],
    "8.0.0": [*NAMING, STABLE_IDS, V2_0, "dict(data_storage_version='2.2')"],
    "15.0.0": [*NAMING, STABLE_IDS, V2_0, V2_1],
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    parts = [random_table(rng, SCHEMA, 2500)[1].take(np.arange(2500)) for _ in range(2)]
    return pa.concat_tables(parts).append_column("id", [np.arange(5000)])


def write_with(release, table, folder, options):
    with pa.ipc.new_stream(folder / "rows.arrows", table.schema) as stream:
        stream.write_table(table)
    environment = None if release == lance.__version__ else with_pylance(release)
    command = [sys.executable, "-c", WRITER, release, folder, *options]
    subprocess.run(command, env=environment, check=True)


@pytest.mark.parametrize("release", RELEASES)
def test_tables_of_each_release(release, table, tmp_path):
    write_with(release, table, tmp_path, RELEASES[release])
    kept = table.filter(np.arange(len(table)) % 7 != 3)
    picked = np.random.default_rng(0).integers(0, len(kept), 200)
    for variant in RELEASES[release]:
        ds = pennon.dataset(tmp_path / variant)
        assert_same(ds.to_table(), kept, variant)
        assert_same(ds.take(picked), kept.take(picked), variant)
        assert_same(ds.checkout_version(1).to_table(), table, variant)
        version = ds.data_storage_version
        ds.insert(table[:100])
        theirs = lance.dataset(tmp_path / variant)
        assert theirs.data_storage_version == version
        assert_same(theirs.to_table(), pa.concat_tables([kept, table[:100]]), variant)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", ["legacy", "2.3"])
def test_legacy_and_unstable_formats_say_how_to_convert(version, tmp_path):
    lance.write_dataset(pa.table({"id": [1]}), tmp_path, data_storage_version=version)
    for call in ("to_table", "validate"):
        with pytest.raises(UnsupportedError, match="convert the table with pylance"):
            getattr(pennon.dataset(tmp_path), call)()


def test_a_table_without_row_counts_is_refused_and_never_empty(tmp_path):
    write_with("0.7.5", pa.table({"id": range(5000)}), tmp_path, ["dict()"])
    ds = pennon.dataset(tmp_path / "dict()")
    calls = [ds.count_rows, ds.to_table, ds.get_fragments, ds.validate, ds.optimize.compact_files]
    calls += [lambda: ds.take([0]), lambda: ds.to_table([], limit=1), lambda: ds.delete("true")]
    for call in [*calls, lambda: ds.count_rows("id > 0"), lambda: ds.insert({"id": [1]})]:
        with pytest.raises(UnsupportedError, match=r"0\.1"):
            call()
    assert "cannot be read" in repr(ds) and ds._repr_html_() is None


def test_strings_that_have_a_column_for_their_offsets_and_one_for_their_bytes(table, tmp_path):
    # That release loses nulls of other types as it writes them.
    names = [
        field.name for field in SCHEMA if "string" in str(field.type) and field.type != TYPES[-1]
    ]
    table = table.select(["id", f"c{TYPES.index(pa.large_binary())}", *names])
    # Enough bytes for several pages in each file.
    rng = np.random.default_rng(0)
    long = [rng.bytes(length) for length in rng.integers(0, 20_000, len(table))]
    table = pa.Table.from_batches(table.append_column("long", [long]).to_batches(512))
    write_with("0.13.0", table, tmp_path, [variant := "dict(use_legacy_format=False)"])
    ds, kept = pennon.dataset(tmp_path / variant), table.filter(np.arange(len(table)) % 7 != 3)
    assert_same(ds.to_table(), kept)
    picked = np.random.default_rng(0).integers(0, len(kept), 200)
    assert_same(ds.take(picked), kept.take(picked))
    ds.validate()


def test_a_transaction_file_past_512_mib_is_not_read(tmp_path):
    """Later releases keep the transaction in the manifest too, and then the file is not needed."""
    write_with("0.25.0", pa.table({"id": range(10)}), tmp_path, ["dict()"])
    ds, (file,) = pennon.dataset(tmp_path / "dict()"), tmp_path.glob("*/_transactions/1-*")
    os.truncate(file, 512 << 20)
    ds.validate()
    os.truncate(file, (512 << 20) + 1)
    with pytest.raises(UnsupportedError, match="512 MiB"):
        ds.validate()

"""Tables with a blob column, and what either library finds in them."""

import random

import lance
import pyarrow as pa
import pytest

import pennon

KIB, MIB = 1 << 10, 1 << 20
V1 = {"lance-encoding:blob": "true"}
ANYWHERE = {"allow_external_blob_outside_bases": True}
writers = pytest.mark.parametrize("writer", [pennon, lance], ids=["pennon", "pylance"])


def noise(size, seed=0):
    return random.Random(seed + size).randbytes(size)


def table_of(values, library=pennon, metadata=None, **thresholds):
    ids = list(range(len(values)))
    fields = [("id", pa.int64()), ("label", pa.string()), library.blob_field("b", **thresholds)]
    columns = [ids, [f"row {i}" for i in ids], library.blob_array(values)]
    return pa.table(columns, schema=pa.schema(fields, metadata))


def marked(values, metadata):
    schema = pa.schema([("id", pa.int64()), pa.field("b", pa.large_binary(), metadata=metadata)])
    return pa.table([range(len(values)), values], schema=schema)


def each_kind(folder):
    """A value of each kind and a null, and the bytes that they stand for."""
    outside = folder / "out side.bin"
    outside.write_bytes(b"external bytes")
    stored = [b"hi", noise(200 * KIB), noise(5 * MIB)]
    return [*stored, outside.as_uri(), None], [*stored, b"external bytes", None]


def contents(ds, column="b"):
    return [data for _, data in ds.read_blobs(column, indices=list(range(ds.count_rows())))]


def by_id(ds):
    return dict(zip(ds.to_table(["id"])["id"].to_pylist(), contents(ds), strict=True))


def trusting(path, library=pennon):
    """The table, which may read the files beside it."""
    allowed = {"external_blob_prefixes": [path.parent]} if library is pennon else {}
    return library.dataset(path, **allowed)


def both_read(path, expected):
    for library in pennon, lance:
        assert by_id(trusting(path, library)) == expected
    pennon.dataset(path).validate()


def descriptors(ds):
    return ds.to_table(["b"])["b"].to_pylist()


def sidecars(path):
    return {file: file.stat().st_size for file in path.rglob("*.blob")}

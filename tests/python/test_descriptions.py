"""What is said of a table: the sizes of its fields, its schema as JSON, a namespace's reply."""

import json
import subprocess
import sys

import lance
import lance.namespace
import lance_namespace
import numpy as np
import pyarrow as pa
import pytest
from arrays import DECIMALS, FIXED, FLOATS, INTEGERS, TIMES, VECTORS

import pennon
from pennon._schema_json import json_to_schema, schema_to_json

KINDS = [*INTEGERS, *FLOATS, *TIMES, *DECIMALS, *FIXED, *VECTORS, pa.null(), pa.bool_()]
KINDS += [pa.string(), pa.large_string(), pa.binary(), pa.large_binary()]
KINDS += [pa.dictionary(pa.int8(), pa.string()), pa.large_list(pa.struct({"a": pa.int8()}))]
SCHEMA = pa.schema(
    [pa.field("id", pa.list_(pa.field("it", pa.string(), False)), False, {"unit": "m"})]
    + [(f"c{n}", kind) for n, kind in enumerate(KINDS)],
    {"by": "é"},
)


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
@pytest.mark.parametrize("library", [pennon, lance])
def test_field_sizes_are_those_that_pylance_finds(library, version, tmp_path):
    numbers = np.random.default_rng(0).integers(0, 99, 3000).tolist()
    rows = [{"id": n, "old": n, "s": {"x": n, "l": [str(n)] * (n % 3)}} for n in numbers]
    table = pa.Table.from_pylist(rows)
    ds = library.write_dataset(table, tmp_path, max_rows_per_file=700, data_storage_version=version)
    ds.add_columns({"twice": "id * 2"})
    ds.add_columns(pa.field("empty", pa.int8()))
    ds.drop_columns(["old"])
    ds.delete("id < 9")
    ours, theirs = (it.dataset(tmp_path).stats.data_stats().fields for it in (pennon, lance))
    assert list(map(vars, ours)) == list(map(vars, theirs))
    assert ours[0].bytes_on_disk > 0


def test_a_schema_has_the_json_that_pylance_gives_it():
    schema = SCHEMA.append(pa.field("j", pa.json_())).append(pa.field("u", pa.uuid()))
    described = json.loads(json.dumps(schema_to_json(schema)))
    assert described == lance.schema_to_json(schema)
    assert json_to_schema(described).equals(lance.json_to_schema(described), check_metadata=True)
    assert json_to_schema(described) == schema
    maps = pa.schema({"m": pa.map_(pa.string(), pa.int8())})
    assert json_to_schema(schema_to_json(maps)) == maps


def test_json_that_is_no_schema_is_refused():
    with pytest.raises(ValueError, match=r'"span".*Interval'):
        schema_to_json(pa.schema({"span": pa.month_day_nano_interval()}))
    for kind in {"type": "zz"}, {"type": "list"}, {"type": "fixed_size_binary", "length": -1}, 5:
        with pytest.raises(pennon.errors.InvalidInputError):
            json_to_schema({"fields": [{"name": "a", "nullable": True, "type": kind}]})


@pytest.fixture(params=["dir", "rest"])
def clients(request, tmp_path):
    properties = {"root": str(tmp_path)}
    theirs = lance_namespace.connect("dir", properties)
    if request.param == "dir":
        yield pennon.namespace.connect("dir", properties), theirs
        return
    with lance.namespace.RestAdapter("dir", properties, host="127.0.0.1", port=0) as server:
        yield pennon.namespace.connect("rest", {"uri": f"http://127.0.0.1:{server.port}"}), theirs


def as_data(part):
    if isinstance(part, list):
        return list(map(as_data, part))
    if not hasattr(part, "fields") and not hasattr(part, "name"):
        return part
    return {key: as_data(value) for key, value in vars(part).items() if value is not None}


def test_a_table_is_described_as_pylance_describes_it(clients):
    ours, theirs = clients
    ours.create_namespace(["a"])
    ours.declare_table(["a", "bare"])
    named = {"namespace_client": ours, "table_id": ["a", "t"]}
    pennon.write_dataset({"n": [1]}, **named).tags.create("first", 1)
    pennon.write_dataset(SCHEMA.empty_table(), mode="overwrite", **named)
    detailed = {"load_detailed_metadata": True}
    for name, asked in [
        ("t", {}),
        ("t", {"with_table_uri": True, "check_declared": True}),
        ("t", detailed),
        ("t", detailed | {"version": 1}),
        ("bare", detailed),
    ]:
        request = lance_namespace.DescribeTableRequest(id=["a", name], **asked)
        replies = ours.describe_table(request), theirs.describe_table(request)
        for key in "table", "namespace", "version", "var_schema", "properties", "is_only_declared":
            assert as_data(getattr(replies[0], key)) == as_data(getattr(replies[1], key)), key
        assert replies[0].table_uri == replies[0].location
    assert lance.dataset(**named, version=1).count_rows() == 1


def test_a_tag_is_described_and_an_absent_version_is_not(tmp_path):
    client = pennon.namespace.connect("dir", {"root": tmp_path})
    ds = pennon.write_dataset({"n": [1]}, namespace_client=client, table_id=["t"])
    ds.tags.create("first", 1)
    ds.add_columns({"m": "n"})
    request = pennon.namespace.DescribeTableRequest(["t"], tag="first", load_detailed_metadata=True)
    reply = client.describe_table(request)
    assert (reply.version, [field.name for field in reply.schema.fields]) == (1, ["n"])
    request.tag = "other"
    with pytest.raises(lance_namespace.TableTagNotFoundError):
        client.describe_table(request)
    request.version = 9
    with pytest.raises(lance_namespace.TableVersionNotFoundError):
        client.describe_table(request)


def test_a_client_made_before_the_interface_is_imported_is_an_instance_of_it():
    code = """
import pennon, pytest
client = pennon.namespace.connect("dir", {"root": "memory://"})
import lance_namespace
assert isinstance(client, lance_namespace.LanceNamespace)
with pytest.raises(lance_namespace.UnsupportedOperationError, match="rename_table"):
    client.rename_table(None)
assert not hasattr(client, "zz")
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("library", [pennon, lance])
def test_the_blob_of_a_deleted_row_is_refused_with_the_same_type(library, tmp_path):
    pennon.write_dataset({"b": pennon.blob_array([b"a", b"b"])}, tmp_path).delete("_rowid = 0")
    ds = library.dataset(tmp_path)
    for call in ds.take_blobs, ds.read_blobs:
        with pytest.raises(NotImplementedError, match="deleted"):
            call("b", ids=[1, 0])
        with pytest.raises(ValueError) as raised:
            call("b", addresses=[7])
        assert not isinstance(raised.value, NotImplementedError)

"""What becomes of particular types: given, stored and returned."""

import json
import uuid
from decimal import Decimal

import lance
import lance.arrow
import pyarrow as pa
import pytest
from comparison import assert_same

import pennon


def test_metadata_survives_at_every_level(tmp_path):
    item = pa.field("element", pa.string(), nullable=False, metadata={"unit": "måned"})
    child = pa.field("x", pa.list_(item), metadata={"k": ""})
    schema = pa.schema([pa.field("c", pa.struct([child]), metadata={"a": "b"})], {"by": "test"})
    ds = pennon.write_dataset([{"c": {"x": ["y"]}}], tmp_path, schema)
    for found in (ds, ds.to_table(), ds.take([0]), lance.dataset(tmp_path)):
        assert found.schema.equals(schema, check_metadata=True)


@pytest.mark.parametrize("item", [pa.string(), pa.list_(pa.int8())], ids=str)
def test_a_fixed_size_that_lance_lacks_is_a_list_to_pylance(item, tmp_path):
    values = [["a", None] if item == pa.string() else [[1], []], None]
    table = pa.table({"c": pa.array(values, pa.list_(item, 2))})
    assert_same(pennon.write_dataset(table, tmp_path).to_table(), table)
    theirs = lance.dataset(tmp_path).to_table()["c"]
    assert (theirs.type, theirs.to_pylist()) == (pa.list_(item), values)


@pytest.mark.parametrize("writer", [pennon, lance])
def test_extension_types_go_both_ways(writer, tmp_path):
    documents = ['{"a": [1, 2.5, "é"], "b": {"c": null}}', None, "true"]
    table = pa.table(
        {
            "id": pa.array([uuid.UUID(int=7).bytes, None, bytes(16)], pa.uuid()),
            "half": lance.arrow.bfloat16_array([1.5, None, -2.0]),
            "flag": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([1, 0, None], pa.int8())),
            "json": pa.array(documents, pa.json_()),
        }
    )
    writer.write_dataset(table, tmp_path)
    for reader in (pennon, lance):
        found = reader.dataset(tmp_path).to_table()
        assert_same(found.drop_columns("json"), table.drop_columns("json"))
        assert found["json"].type == pa.json_()
        parsed = [
            [d and json.loads(d) for d in side] for side in (found["json"].to_pylist(), documents)
        ]
        assert parsed[0] == parsed[1]


def test_dictionaries_may_differ_between_batches(tmp_path):
    parts = [["ash", "elm", None], ["yew", "ash"], [None], ["oak"]]
    column = pa.chunked_array([pa.array(part, pa.string()).dictionary_encode() for part in parts])
    pennon.write_dataset({"tree": column}, tmp_path)
    for reader in (pennon, lance):
        frame = reader.dataset(tmp_path).to_table().to_pandas()
        assert frame["tree"].dtype == "category"
        assert reader.dataset(tmp_path).to_table()["tree"].to_pylist() == column.to_pylist()


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (pa.array([(1, 2, 3)], pa.month_day_nano_interval()), "Interval"),
        (pa.array([Decimal(1)], pa.decimal32(5, 0)), "Decimal32"),
        (pa.UnionArray.from_sparse(pa.array([0], "i1"), [pa.array([1])]), "Union"),
        (pa.RunEndEncodedArray.from_arrays([1], [7]), "RunEndEncoded"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_type_that_lance_cannot_hold_is_refused_by_name(values, name, tmp_path):
    nested = pa.StructArray.from_arrays([values], ["odd"])
    with pytest.raises(pennon.errors.UnsupportedError, match=rf"outer\.odd.*{name}"):
        pennon.write_dataset({"outer": nested}, tmp_path / "t")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]

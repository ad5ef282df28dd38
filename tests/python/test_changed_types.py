"""Columns of every type, in every layout, keep their values through each way of rewriting rows."""

import os

import lance
import numpy as np
import pyarrow as pa
import pytest
from arrays import LEAVES, random_field, random_table
from comparison import assert_same_values, plain_table

import pennon

ROWS = 60
SEEDS = int(os.environ.get("PENNON_SEEDS", "12"))


def numbered(table, ids):
    return table.append_column("id", pa.array(ids, pa.int64()))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_values_survive_changes(tmp_path, seed):
    rng, version = np.random.default_rng(seed), ["2.2", "2.1", "2.0"][seed % 3]
    fields = [random_field(rng, f"c{i}", int(rng.integers(1, 4)), version) for i in range(4)]
    schema = pa.schema(fields if seed > 1 else [(f"c{i}", t) for i, t in enumerate(LEAVES)])
    (old, old_twin), (new, new_twin) = (random_table(rng, schema, ROWS) for _ in range(2))
    options = {"max_rows_per_file": 25, "data_storage_version": version}
    ds = pennon.write_dataset(numbered(old, range(ROWS)).select(["id"]), tmp_path, **options)
    ds.delete("id = 59")
    ds.add_columns(old.slice(0, ROWS - 1))
    ds.delete("id % 10 = 3")
    mode = ["rewrite_columns", "rewrite_rows"][seed // 3 % 2]
    merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.write_mode(mode).execute(numbered(new, range(40, 40 + ROWS)))
    ds.update({"id": "id + 1000"}, "id % 7 = 0")

    both = pa.concat_tables([plain_table(old_twin).slice(0, 40), plain_table(new_twin)])
    for _ in range(2):
        ids = [id_ % 1000 for id_ in ds.to_table(["id"])["id"].to_pylist()]
        assert sorted(ids) == [id_ for id_ in range(100) if id_ >= 40 or id_ % 10 != 3]
        found = ds.to_table(schema.names)
        assert plain_table(found).equals(both.take(ids))
        assert_same_values(lance.dataset(tmp_path).to_table(schema.names), found)
        ds.optimize.compact_files()

"""`ds.sql`, against pylance's."""

import sys

import lance
import numpy as np
import pyarrow as pa
import pytest
from blob_tables import table_of

import pennon
from pennon.errors import InvalidInputError


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    rng, rows = np.random.default_rng(3), 80_000
    table = {
        "id": np.arange(rows),
        "x": pa.array(rng.random(rows), mask=rng.random(rows) < 0.1),
        "Odd name": rng.choice(["it's", "a`b", "c"], rows),
    }
    ds = pennon.write_dataset(table, tmp_path_factory.mktemp("t"), max_rows_per_file=30_000)
    ds.delete("id % 9 = 4")
    return ds


def result(builder):
    return pa.Table.from_batches(builder.build().to_batch_records())


@pytest.mark.parametrize(
    "call",
    [
        "ds.sql('SELECT * FROM dataset WHERE id > 29990 ORDER BY id LIMIT 20')",
        "ds.sql('SELECT count(*), sum(id) AS total FROM dataset WHERE x < 0.5')",
        "ds.sql('SELECT id, id / 2 AS half FROM dataset ORDER BY x DESC, id LIMIT 5')",
        "ds.sql('SELECT `Odd name`, count(x) AS n FROM t GROUP BY 1 ORDER BY 1').table_name('t')",
        """ds.sql("SELECT count(*) /* ' */ FROM dataset WHERE `Odd name` IN ('a`b', '`')")""",
        "ds.sql('SELECT * FROM dataset WHERE id = 70000').with_row_addr().with_row_id()",
        "ds.sql('SELECT id FROM dataset WHERE _rowid = 5').with_row_id()",
        "ds.sql('SELECT id FROM dataset WHERE id = $2 - $1', parameters=[1, pa.scalar(7), 0])",
        """ds.sql('SELECT count(*) FROM dataset WHERE "Odd name" = $1', parameters=["it's"])""",
        "ds.sql('SELECT x FROM dataset WHERE id = $n').parameters(pa.record_batch({'n': [8]}))",
        "ds.sql('SELECT x FROM dataset WHERE id = $n', parameters={'n': 8, 'unused': 1})",
        "ds.sql('SELECT id FROM dataset JOIN ids USING (id) ORDER BY id')"
        ".register_arrow('IDs', pa.table({'id': [3, 4, 60_000]}).to_reader())",
    ],
)
def test_answers_are_those_of_pylance(ds, call):
    ours, theirs = (result(eval(call, {"ds": it, "pa": pa})) for it in (ds, lance.dataset(ds.uri)))
    assert ours.schema.types == theirs.schema.types
    assert ours.to_pydict() == theirs.to_pydict()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id * $1 AS n FROM dataset WHERE x < 1e-3 ORDER BY x LIMIT 3",
        "SELECT _rowaddr, id FROM dataset WHERE id = $1",
        "SELECT count(*) FROM dataset",
        "SELECT DISTINCT id % 1 AS n FROM dataset",
        "SELECT id FROM (SELECT id FROM dataset WHERE id = 7) inside",
        "WITH few AS (SELECT * FROM dataset WHERE id = 7) SELECT id FROM few",
    ],
)
def test_row_ids_are_added_to_a_result_where_pylance_adds_them(ds, sql):
    builders = (it.sql(sql, parameters=[3]) for it in (ds, lance.dataset(ds.uri)))
    ours, theirs = (result(builder.with_row_id().with_row_addr()) for builder in builders)
    assert (ours.column_names, ours.to_pydict()) == (theirs.column_names, theirs.to_pydict())


def test_a_query_streams_its_own_version_any_number_of_times(tmp_path):
    ds = pennon.write_dataset({"id": range(5000)}, tmp_path)
    query = ds.sql("SELECT id FROM dataset").batch_size(2000).build()
    small = ds.sql("SELECT id FROM dataset").batch_size_bytes(999).build()
    ds.delete("true")
    assert [len(batch) for batch in query.to_stream_reader()] == [2000, 2000, 1000]
    assert pa.Table.from_batches(small.to_batch_records()) == query.to_stream_reader().read_all()
    assert query.to_stream_reader().read_all()["id"].to_pylist() == list(range(5000))
    nothing = ds.sql("SELECT id FROM dataset").build()
    assert nothing.to_batch_records() == [] and nothing.to_stream_reader().schema == ds.schema


def test_columns_and_filters_are_pushed_down(ds):
    def bytes_read(sql, *values):
        fresh = pennon.dataset(ds.uri)
        result(fresh.sql(sql, parameters=values))
        return fresh.io_stats_snapshot().read_bytes

    everything = bytes_read("SELECT * FROM dataset")
    assert bytes_read("SELECT `Odd name` FROM dataset") < everything / 4
    assert bytes_read("SELECT * FROM dataset WHERE id = $1", 50_000) < everything / 4


def test_half_floats_are_widened(tmp_path):
    halves = np.arange(6, dtype="f2") / 2
    table = {"id": range(3), "h": halves[:3], "v": pa.FixedSizeListArray.from_arrays(halves, 2)}
    ds = pennon.write_dataset(table, tmp_path)
    assert result(ds.sql("SELECT count(*) FROM dataset"))[0].to_pylist() == [3]
    assert result(ds.sql("SELECT v FROM dataset WHERE id = 1"))[0].to_pylist() == [[1, 1.5]]
    found = result(ds.sql("SELECT id FROM dataset WHERE h > 0.4999").with_row_id())
    assert found.to_pydict() == {"id": [1, 2], "_rowid": [1, 2]}


def test_blobs_come_as_asked_for(tmp_path):
    ds = pennon.write_dataset(table_of([b"one", b"three"]), tmp_path)
    assert result(ds.sql("SELECT b.size FROM dataset"))[0].to_pylist() == [3, 5]
    found = result(ds.sql("SELECT b FROM dataset WHERE id = 1").blob_handling("all_binary"))
    assert found[0].to_pylist() == [b"three"]


def test_a_query_reaches_only_what_it_is_handed(ds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.csv").write_text("a\n1\n")
    for sql in [
        "SELECT * FROM 'own.csv'",
        "SELECT * FROM read_text('own.csv')",
        "SELECT * FROM dataset JOIN self USING (id)",
        "COPY dataset TO 'out.csv'",
        "EXPLAIN ANALYZE COPY dataset TO 'out.csv'",
        "SET enable_external_access = true",
        "SELECT 1; SELECT 2",
        "DELETE FROM dataset",
    ]:
        with pytest.raises(InvalidInputError):
            result(ds.sql(sql))
    assert [path.name for path in tmp_path.iterdir()] == ["own.csv"]
    settings = (
        "SELECT DISTINCT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
    )
    assert result(ds.sql(settings))[0].to_pylist() == ["false"]


def test_names_and_values_stay_text(ds):
    name, value = 'a"; DROP x --', "'; SELECT `x`"
    sql = """SELECT $1 AS a, $$`x`$$ AS b, E'\\'`x`' AS c FROM "a""; DROP x --" LIMIT 1"""
    found = result(ds.sql(sql, parameters=[value]).table_name(name))
    assert found.to_pylist() == [{"a": value, "b": "`x`", "c": "'`x`"}]


def test_mistakes_are_named(ds, monkeypatch):
    for sql, named in ("SELEC", "SELEC"), ("SELECT nope FROM dataset", "nope"), ("SELECT $a", "a"):
        with pytest.raises(InvalidInputError, match=named):
            ds.sql(sql).build().to_stream_reader()
    with pytest.raises(InvalidInputError, match="hide"):
        result(ds.sql("SELECT 1").register_arrow("DataSet", pa.table({"a": [1]})))
    with pytest.raises(TypeError, match="str"):
        ds.sql("SELECT $1", parameters="text")
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(ImportError, match=r"pennon\[sql\]"):
        result(ds.sql("SELECT 1"))

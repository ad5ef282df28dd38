"""pandas, Polars, DuckDB and pyarrow as sources of rows, and as engines over a dataset."""

import duckdb
import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest

import pennon

ROWS = [
    {"id": 1, "tags": ["a", "a tag too long to be inline"], "who": {"name": "Ada", "aka": ["A"]}},
    {"id": 2, "tags": None, "who": {"name": None, "aka": []}},
    {"id": 3, "tags": [None], "who": None},
]
TABLE = pa.Table.from_pylist(ROWS)


class OnlyAStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return TABLE.__arrow_c_stream__(requested_schema)


def duckdb_with_views():
    settings = {"produce_arrow_string_view": True, "arrow_output_list_view": True}
    connection = duckdb.connect(config=settings | {"arrow_output_version": "1.4"})
    connection.register("rows", TABLE)
    result = connection.sql("FROM rows").to_arrow_table()
    assert result["tags"].type.value_type == pa.string_view()
    assert pa.types.is_list_view(result["tags"].type)
    return connection.sql("FROM rows")


def parquet_dataset(folder):
    pyarrow.parquet.write_table(TABLE, folder / "rows.parquet")
    return pyarrow.dataset.dataset(folder / "rows.parquet")


SOURCES = {
    "table": lambda _: TABLE,
    "batch": lambda _: TABLE.to_batches()[0],
    "reader": lambda _: TABLE.to_reader(1),
    "iterator of batches": lambda _: iter(TABLE.to_batches(2)),
    "list of batches": lambda _: TABLE.to_batches(2),
    "dict": lambda _: TABLE.to_pydict(),
    "list of dicts": lambda _: ROWS,
    "stream protocol": lambda _: OnlyAStream(),
    "pandas": lambda _: pd.DataFrame(ROWS),
    "polars": lambda _: pl.DataFrame(ROWS),
    "polars slice": lambda _: pl.DataFrame(ROWS * 2)[3:],
    "polars lazy": lambda _: pl.LazyFrame(ROWS),
    "duckdb relation": lambda _: duckdb.from_arrow(TABLE),
    "duckdb cursor": lambda _: duckdb.connect().register("rows", TABLE).execute("FROM rows"),
    "duckdb views": lambda _: duckdb_with_views(),
    "pyarrow dataset": parquet_dataset,
    "pyarrow scanner": lambda folder: parquet_dataset(folder).scanner(),
    "pennon dataset": lambda folder: pennon.write_dataset(TABLE, folder / "source"),
    "pennon scanner": lambda folder: pennon.write_dataset(TABLE, folder / "source").scanner(),
    "pylance dataset": lambda folder: lance.write_dataset(TABLE, folder / "source"),
}


@pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")
@pytest.mark.parametrize("source", SOURCES)
def test_each_source_is_written_as_it_is(source, tmp_path):
    ds = pennon.write_dataset(SOURCES[source](tmp_path), tmp_path / "t")
    assert ds.to_table().to_pylist() == lance.dataset(ds.uri).to_table().to_pylist() == ROWS
    assert pennon.write_dataset(SOURCES["table"](tmp_path), ds, mode="append").count_rows() == 6


def test_types_of_polars_and_duckdb(tmp_path):
    frame = pl.DataFrame(
        {"nothing": [None], "kind": ["a"], "size": ["s"], "pair": [["x", "y"]]},
        {"nothing": pl.Null, "kind": pl.Categorical, "size": pl.Enum(["s", "m"])}
        | {"pair": pl.Array(pl.String, 2)},
    )
    assert pl.DataFrame(pennon.write_dataset(frame, tmp_path / "p")).rows() == frame.rows()
    query = "SELECT MAP {'k': ['v']} m, ['a', 'b']::VARCHAR[2] a, 1.5::DECIMAL(4, 1) d"
    query += ", 'x'::ENUM('x') e"
    written = pennon.write_dataset(duckdb.sql(query), tmp_path / "d")
    assert duckdb.from_arrow(written).fetchall() == duckdb.sql(query).fetchall()


def test_later_dicts_may_have_more_keys(tmp_path):
    ds = pennon.write_dataset([{"a": 1}, {"a": 2, "b": "x"}], tmp_path)
    assert ds.to_table().to_pydict() == {"a": [1, 2], "b": [None, "x"]}


@pytest.mark.parametrize("source", ["table", "iterator of batches", "list of dicts", "pandas"])
def test_data_is_converted_to_a_given_schema(source, tmp_path):
    schema = TABLE.schema.set(0, pa.field("id", pa.int8(), nullable=False))
    ds = pennon.write_dataset(SOURCES[source](tmp_path), tmp_path, schema)
    assert (ds.schema, ds.to_table().to_pylist()) == (schema, ROWS)


def test_a_pandas_frame_comes_back_with_its_index_and_types(tmp_path):
    frame = pd.DataFrame(
        {"kind": pd.Categorical(["a", "b"]), "count": pd.array([1, None], "Int32")},
        pd.Index(["x", "y"], name="key"),
    )
    pd.testing.assert_frame_equal(pennon.write_dataset(frame, tmp_path).to_pandas(), frame)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    rng, rows = np.random.default_rng(0), 300_000
    columns = {"id": np.arange(rows)} | {f"x{i}": rng.random(rows) for i in range(8)}
    table, folder = pa.table(columns), tmp_path_factory.mktemp("wide")
    return table, pennon.write_dataset(table, folder, max_rows_per_file=100_000).uri


def with_duckdb(ds, columns, below):
    where = "" if below is None else f"WHERE id < {below}"
    return duckdb.sql(f"SELECT {', '.join(columns)} FROM ds {where}").to_arrow_table()


def with_polars(ds, columns, below):
    frame = pl.scan_pyarrow_dataset(ds)
    frame = frame if below is None else frame.filter(pl.col("id") < below)
    return frame.select(columns).collect().to_arrow()


@pytest.mark.parametrize("engine", [with_duckdb, with_polars])
def test_engines_push_down_columns_and_filters(engine, wide):
    table, uri = wide

    def bytes_read(columns, below):
        ds = pennon.dataset(uri)
        assert engine(ds, columns, below) == table.select(columns)[:below]
        return ds.io_stats_snapshot().read_bytes

    everything = bytes_read(table.column_names, None)
    assert everything > 8 * 300_000 * 6
    assert bytes_read(["x3"], None) < everything / 6
    assert bytes_read(table.column_names, 1000) < everything / 20


QUERIES = [
    "SELECT count(*), sum(id) FROM {}",
    "SELECT * FROM {} WHERE x > 1 ORDER BY id",
    "SELECT id FROM {} WHERE x < 1 OR x IS NULL ORDER BY id",
    "SELECT id FROM {} WHERE \"odd name\" IN ('it''s', 'b') ORDER BY id",
    "SELECT id FROM {} WHERE seen.day >= DATE '1970-01-03' ORDER BY id",
    "SELECT a.id FROM {0} a JOIN {0} b ON a.id = b.id + 1 WHERE b.x = 2",
    "SELECT id FROM {} ORDER BY id DESC LIMIT 2",
]


@pytest.mark.parametrize("query", QUERIES)
def test_duckdb_answers_as_it_does_for_its_own_table(query, tmp_path):
    days = pa.StructArray.from_arrays([pa.array([1, 2, None, 4], pa.date32())], ["day"])
    table = {"id": range(4), "x": [0.5, 2, None, np.nan], "odd name": ["it's", "a", None, "b"]}
    connection = duckdb.connect()
    connection.register("ds", pennon.write_dataset(table | {"seen": days}, tmp_path))
    connection.execute("CREATE TABLE own AS FROM ds")
    ours, own = (connection.sql(query.format(name)).fetchall() for name in ("ds", "own"))
    assert ours and repr(ours) == repr(own)


def test_the_stream_protocol(tmp_path):
    ds = pennon.write_dataset(TABLE, tmp_path, max_rows_per_file=2)
    scanner, fragment = ds.scanner(filter="id > 1"), ds.get_fragment(1)
    assert pa.table(ds) == TABLE and pa.table(fragment) == TABLE[2:]
    assert pl.DataFrame(ds).to_dicts() == ROWS
    assert duckdb.sql("SELECT id FROM scanner").fetchall() == [(2,), (3,)]
    assert lance.write_dataset(scanner.to_reader(), "memory://").to_table() == TABLE[1:]


def test_duckdb_queries_what_the_default_scan_options_give(tmp_path):
    pennon.write_dataset({"id": range(30_000)}, tmp_path, max_rows_per_file=10_000)
    ds = pennon.dataset(tmp_path, default_scan_options={"with_row_id": True, "filter": "id > 4"})
    engine = duckdb.connect().register("ds", ds)
    assert engine.sql("SELECT id FROM ds WHERE id < 7 ORDER BY id").fetchall() == [(5,), (6,)]
    assert engine.sql(f"SELECT id FROM ds WHERE _rowid = {2 << 32}").fetchall() == [(20_000,)]


def test_strict_batches_may_have_more_categories_than_any_page(tmp_path):
    kind, words = pa.dictionary(pa.int8(), pa.string()), [str(n) for n in range(300)]
    for start in 0, 100, 200:
        part = pa.array(words[start : start + 100]).cast(kind)
        ds = pennon.write_dataset({"word": part}, tmp_path, mode="append")
    batches = ds.to_batches(batch_size=250, strict_batch_size=True)
    assert [batch["word"].to_pylist() for batch in batches] == [words[:250], words[250:]]

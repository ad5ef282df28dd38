"""Files from other programs come in as they are meant, and go out as others read them."""

import csv
import json
import math
import random
import struct
import subprocess
import sys
import uuid
from datetime import date, datetime, time
from decimal import Decimal
from itertools import permutations

import duckdb
import lance
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from blob_tables import KIB, MIB, contents, noise, table_of

import pennon


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, code=0):
    command = [sys.executable, "-m", "pennon", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done


def imported(line):
    sources, dashes, flags = line.partition(" --")
    run(f"import {sources} imported --mode overwrite{dashes}{flags}")
    return lance.dataset("imported").to_table()


def test_int96_beyond_the_range_of_nanoseconds():
    usual = [datetime(2031, 5, 6, 7, 8, 9, n) for n in range(100_000)]
    times = [*usual, datetime(1, 1, 1), None, datetime(9999, 12, 31, 23, 59, 59, 999_999)]
    table = pa.table({"t": times, "l": [[t] for t in times]})
    old = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, "wide.parquet", row_group_size=30_000, **old)
    assert imported("wide.parquet").to_pydict() == table.to_pydict()
    fine = pa.table({"t": pa.array([1, 10**18 + 1], pa.timestamp("ns"))})
    pq.write_table(fine, "fine.parquet", **old)
    assert imported("fine.parquet") == fine


def test_a_footer_whose_total_is_zero(tmp_path):
    pq.write_table(pa.table({"n": range(63)}), "t.parquet", row_group_size=25)
    stored, total = (tmp_path / "t.parquet").read_bytes(), b"\x16\x7e\x19"
    assert stored.count(total) == 1
    (tmp_path / "t.parquet").write_bytes(stored.replace(total, b"\x16\x00\x19"))
    assert pq.read_metadata("t.parquet").num_rows == 0
    assert imported("t.parquet")["n"].to_pylist() == list(range(63))


def test_zones_categories_uuids_and_json_from_parquet():
    columns = {
        unit: pa.array([10**9, None], pa.timestamp(unit, "Asia/Tokyo"))
        for unit in ("s", "ms", "ns")
    }
    columns["flag"] = pa.array([True, False]).dictionary_encode()
    columns["day"] = pa.array([date(2031, 5, 6), None]).dictionary_encode()
    pq.write_table(pa.table(columns), "t.parquet")
    read = imported("t.parquet")
    assert read.to_pydict() == pa.table(columns).to_pydict()
    assert {read.schema.field(unit).type.tz for unit in ("s", "ms", "ns")} == {"Asia/Tokyo"}
    one = uuid.UUID(int=2**100)
    duckdb.sql(f"COPY (SELECT '{one}'::UUID u, '[1]'::JSON j, [u] l) TO 'duck.parquet'")
    read = imported("duck.parquet")
    assert read.to_pylist() == [{"u": one, "j": "[1]", "l": [one]}]
    assert read.schema.types[:2] == [pa.uuid(), pa.json_()]
    run("export imported out.parquet")
    assert duckdb.sql("FROM 'out.parquet'").types == ["UUID", "JSON", "UUID[]"]


def test_ordered_categories_keep_their_order_or_claim_none():
    kind = pd.CategoricalDtype(["small", "unused", "large"], ordered=True)
    frame = pd.DataFrame({"size": pd.Categorical(["large"] * 50_000 + ["small"], dtype=kind)})
    frame.to_parquet("t.parquet", row_group_size=20_000)
    run("import t.parquet t")
    run("export t out.arrow")
    assert pennon.dataset("t").to_pandas().equals(frame)
    assert pd.read_feather("out.arrow")["size"].dtype == kind
    assert "lose their order" in run("export t out.parquet").stderr
    assert not pd.read_parquet("out.parquet")["size"].cat.ordered


def test_a_page_that_fails_its_checksum_is_refused(tmp_path):
    values = [noise(100, seed) for seed in range(30_000)]
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(pa.table({"b": values}), "t.parquet", **options)
    stored = (tmp_path / "t.parquet").read_bytes()
    (tmp_path / "t.parquet").write_bytes(stored.replace(values[25_000], bytes(100)))
    assert "checksum" in run("import t.parquet t", 4).stderr
    run("show t", 3)


def test_shards_widen_in_any_order():
    shards = {
        "a": {"n": pa.array([1], pa.int8()), "x": pa.nulls(1), "s": [{"p": pa.scalar(1, "int8")}]},
        "b": {"n": pa.array([2**31], pa.uint32()), "x": pa.array([0.5], "float32"), "s": [None]},
        "c": {"n": pa.array([-(2**31)], pa.int32()), "x": [0.1], "s": [{"p": 2**40, "q": "z"}]},
    }
    prices = [Decimal("1.5"), Decimal("12345"), Decimal("0.001")]
    for (name, columns), price in zip(shards.items(), prices, strict=True):
        pq.write_table(pa.table(columns | {"price": [price]}), f"{name}.parquet")
    for order in permutations(shards):
        read = imported(" ".join(f"{name}.parquet" for name in order)).sort_by("n")
        assert read.to_pydict() == {
            "n": [-(2**31), 1, 2**31],
            "x": [0.1, None, 0.5],
            "s": [{"p": 2**40, "q": "z"}, {"p": 1, "q": None}, None],
            "price": [prices[2], *prices[:2]],
        }


@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Iceberg", "metadata/00001-5c1f.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_another_formats_table_is_refused_as_such(tmp_path, name, marker):
    for file in tmp_path / "lake/sales" / marker, tmp_path / "lake/sales/data/removed.parquet":
        file.parent.mkdir(parents=True)
        pq.write_table(pa.table({"n": [1]}), file)
    for source in "lake/sales", "--format parquet lake/sales", "lake", "lake/sales/data":
        assert name in run(f"import {source} t", 7).stderr, source


def test_arrow_files_in_the_early_framing():
    table = pa.table({"n": range(50_000), "d": pa.array(["a", "b"] * 25_000).dictionary_encode()})
    early = pa.ipc.IpcWriteOptions(
        use_legacy_format=True, metadata_version=pa.ipc.MetadataVersion.V4
    )
    for name, new in {"t.arrow": pa.ipc.new_file, "t.arrows": pa.ipc.new_stream}.items():
        with new(name, table.schema, options=early) as writer:
            writer.write_table(table, 7000)
        assert imported(name).to_pydict() == table.to_pydict()


def big_endian_schema(head, start):
    """A flatbuffer whose schema, the table in the root's slot `start`, says big-endian."""

    def number(form, at):
        return struct.unpack_from(form, head, at)[0]

    head, root = bytearray(head), struct.unpack_from("<I", head)[0]
    pointer = root + number("<H", root - number("<i", root) + 4 + 2 * start)
    schema = pointer + number("<I", pointer)
    table = schema - number("<i", schema)
    # Tables may share a list of slots, so the schema gets a copy, with its first slot filled.
    slots = bytearray(head[table : table + number("<H", table)]).ljust(16, b"\0")
    struct.pack_into("<H", slots, 4, len(head) - schema)
    struct.pack_into("<i", head, schema, schema - len(head) - 8)
    return bytes(head + struct.pack("<q", 1) + slots)


@pytest.mark.parametrize("form", ["arrow", "arrows"])
def test_big_endian_arrow(tmp_path, form):
    rng = random.Random(8)
    numbers = [rng.randrange(1, 30_000) for _ in range(20_000)]
    words = pa.array([f"{n}é" * (n % 5) for n in numbers])
    inner = {"day": pa.array(numbers, pa.date32()), "x": pa.array([n / 7 for n in numbers])}
    columns = {
        "flag": [n % 2 == 0 for n in numbers],
        "n": pa.array([n if n % 9 else None for n in numbers], pa.int16()),
        "label": words.cast(pa.large_string()).dictionary_encode(),
        "price": pa.array([Decimal(n) / 100 for n in numbers], pa.decimal128(9, 2)),
        "words": words,
        "lists": pa.ListArray.from_arrays(
            range(20_001), pa.table(inner).to_struct_array().chunk(0)
        ),
    }
    batch, sink = pa.record_batch(columns), pa.BufferOutputStream()
    with (pa.ipc.new_file if form == "arrow" else pa.ipc.new_stream)(sink, batch.schema) as writer:
        writer.write(batch)
    stored, lists, label = sink.getvalue().to_pybytes(), batch["lists"], batch["label"]
    arrays = [batch["n"], label.indices, label.dictionary, batch["price"], words, lists]
    for array, width in zip([*arrays, *inner.values()], [2, 4, 8, 16, 4, 4, 4, 8], strict=True):
        little = array.buffers()[1].to_pybytes()
        assert stored.count(little) == 1
        big = np.frombuffer(little, "u1").reshape(-1, width)[:, ::-1].tobytes()
        stored = stored.replace(little, big)
    if form == "arrow":
        end = len(stored) - 10 - struct.unpack_from("<i", stored, len(stored) - 10)[0]
        footer = big_endian_schema(stored[end:-10], 1)
        stored = stored[:end] + footer + struct.pack("<i", len(footer)) + b"ARROW1"
    else:
        end = 8 + struct.unpack_from("<i", stored, 4)[0]
        head = big_endian_schema(stored[8:end], 2)
        stored = struct.pack("<ii", -1, len(head)) + head + stored[end:]
    (tmp_path / f"t.{form}").write_bytes(stored)
    theirs = (pa.ipc.open_file if form == "arrow" else pa.ipc.open_stream)(stored).read_all()
    assert imported(f"t.{form}").to_pydict() == theirs.to_pydict() == batch.to_pydict()
    (tmp_path / f"t.{form}").write_bytes(stored[: len(stored) // 2])
    assert "not readable as Arrow" in run(f"import t.{form} t", 4).stderr


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_decimals_never_pass_through_a_float(tmp_path, form):
    rng = random.Random(1)
    texts = [f"{rng.randrange(-(10**20), 10**20)}.{rng.randrange(10**9):09}" for _ in range(20_000)]
    texts += ["1e-9", "12345678901234567891", "1.2345678901234567891E+19"]
    lines = ["d", *texts] if form == "csv" else [f'{{"d": {text}}}' for text in texts]
    (tmp_path / f"in.{form}").write_text("\n".join(lines))
    assert imported(f"in.{form}")["d"].to_pylist() == texts
    exact = list(map(Decimal, texts))
    assert imported(f"in.{form} --type d=decimal(38,9)")["d"].to_pylist() == exact
    run(f"export imported out.{form}")
    run(f"import out.{form} imported --mode append")
    assert lance.dataset("imported").to_table()["d"].to_pylist() == exact * 2
    run(f"import in.{form} short --type d=decimal(38,8)", 4)


def test_times_and_dates_reach_other_parquet_readers_as_such():
    moment = datetime(2031, 5, 6, 7, 8, 9)
    kinds = {f"at_{u}": (pa.timestamp(u), moment) for u in ("s", "ms", "us", "ns")}
    kinds |= {f"time_{u}": (pa.time32(u), moment.time()) for u in ("s", "ms")}
    kinds |= {"time_us": (pa.time64("us"), time(1, 2)), "day": (pa.date64(), moment.date())}
    columns = {name: pa.array([value], kind) for name, (kind, value) in kinds.items()}
    for name, (kind, value) in kinds.items():
        columns[f"{name}_in"] = pa.array([[{"x": value}]], pa.list_(pa.struct({"x": kind})))
    pennon.write_dataset(columns, "t")
    run("export t out.parquet")
    (row,) = pa.table(columns).to_pylist()
    assert duckdb.sql("FROM 'out.parquet'").fetchall() == [tuple(row.values())]
    assert imported("out.parquet").to_pylist() == [row]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("us"), pa.duration("s")])
def test_a_time_beyond_the_calendar_is_not_exported_as_other_text(tmp_path, form, kind):
    times = pa.array([1, None, 2 ** (kind.bit_width - 1) - 1, 2], f"int{kind.bit_width}").view(kind)
    ds = pennon.write_dataset({"t": times, "l": pa.ListArray.from_arrays(range(5), times)}, "t")
    for column in ds.schema.names:
        assert "too large for text" in run(f"export t out.{form} -c {column}", 4).stderr
    assert not (tmp_path / f"out.{form}").exists()
    run(f"export t out.{form} -n 2")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_csv_is_split_as_python_wrote_it(end, quoting):
    rng, pieces = random.Random(9), [",", '"', "\n", "\r\n", " ", "é", "x", "\ufeff"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(60_000)]
    rows = [{"a": texts[n], "n": n, "b": texts[n + 1]} for n in range(0, 60_000, 2)]
    with open("in.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["a", "n", "b"], quoting=quoting, lineterminator=end)
        writer.writeheader()
        writer.writerows(rows)
    assert imported("in.csv").to_pylist() == rows
    run("export imported out.csv --no-escape-formulas")
    with open("out.csv", newline="", encoding="utf-8") as file:
        assert [row | {"n": int(row["n"])} for row in csv.DictReader(file)] == rows


FORMS = ["parquet", "arrow", "arrows", "csv", "tsv", "jsonl"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("names", ["tx", "t", "x"])
def test_empty_text_nulls_and_infinities_survive(form, names):
    rng = random.Random(6)
    texts = [rng.choice([None, "", " ", "a", 'q"\n', "NA", "null"]) for _ in range(20_000)]
    floats = [rng.choice([None, math.inf, -math.inf, math.nan, -0.0, 0.1]) for _ in texts]
    table = pa.table({"t": [*texts, None], "x": [*floats, None]}).select(list(names))
    pennon.write_dataset(table, "t", max_rows_per_file=9000)
    run(f"export t out.{form}")
    assert repr(imported(f"out.{form}").to_pydict()).split() == repr(table.to_pydict()).split()


@pytest.mark.parametrize("form", FORMS)
def test_blobs_survive(form):
    values = [b"a", None, b"", noise(70 * KIB), noise(5 * MIB)]
    pennon.write_dataset(table_of(values), "t", max_rows_per_file=3)
    is_text = form in FORMS[3:]
    run(f"export t out.{form}" + " --blobs bytes" * is_text)
    run(f"import out.{form} back" + " --type b=blob" * is_text)
    run(f"import out.{form} t --mode append")
    assert contents(lance.dataset("back")) == values
    assert contents(lance.dataset("t")) == values * 2


@pytest.mark.parametrize("form", FORMS[:3])
def test_blobs_in_lists_and_structs_survive(form):
    blobs = pennon.blob_array([b"a", None, noise(70 * KIB)])
    lists = pa.ListArray.from_arrays([0, 2, 2, 3], blobs)
    pennon.write_dataset({"l": lists, "s": pa.StructArray.from_arrays([blobs], ["b"])}, "t")
    run(f"export t out.{form}")
    run(f"import out.{form} back")
    for column in "l", "s.b":
        assert contents(pennon.dataset("back"), column) == contents(pennon.dataset("t"), column)


def test_csv_guards_every_cell_that_would_run():
    cells = ["=1+1", "+1", "-x", "@a", "\t=1", " =1", "safe", "a=b"] * 5000
    labels = pa.array(cells).dictionary_encode()
    pennon.write_dataset({"t": cells, "d": labels, "n": [-1] * len(cells)}, "t")
    assert "60,000 cells" in run("export t guarded.csv").stderr
    run("export t exact.csv --no-escape-formulas")
    guarded = [cell if cell[0].isalpha() else f"'{cell}" for cell in cells]
    for name, expected in {"guarded.csv": guarded, "exact.csv": cells}.items():
        with open(name, newline="") as file:
            assert list(csv.reader(file))[1:] == [[cell, cell, "-1"] for cell in expected]


def test_folders_go_in_with_distinct_paths_and_come_out_again(tmp_path):
    files = {
        f"{top}/in/{n}.bin": noise(n * 40_000, len(top)) for top in ("a", "bb") for n in range(4)
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert "bb" in run("import a bb", 4).stderr
    run("import a/in bb/in t")
    run("export t out/")
    found = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert {str(file.relative_to(tmp_path / "out")): file.read_bytes() for file in found} == files
    shown = json.loads(run("show t --json").stdout)["columns"][-1]
    assert shown["bytes"] >= sum(map(len, files.values()))
    run("import a one")
    run("import bb one --mode append")
    assert len(set(lance.dataset("one").to_table()["path"].to_pylist())) == len(files)


def test_folders_of_one_name_keep_distinct_paths_over_appends(tmp_path):
    for top in "xyz":
        (tmp_path / top / "photos").mkdir(parents=True)
        (tmp_path / top / "photos/1.jpg").write_text(top)
        run(f"import {top}/photos t --mode append")
    paths = lance.dataset("t").to_table()["path"].to_pylist()
    assert paths == ["1.jpg", "photos/1.jpg", "z/photos/1.jpg"]


def test_pandas_metadata_does_not_outlive_an_imports_conversion():
    frames = {"a": pd.array([1, None], "Int8"), "b": [0.5, 300.0]}
    for name, values in frames.items():
        pd.DataFrame({"x": values}).to_parquet(f"{name}.parquet")
    assert imported("a.parquet b.parquet").to_pandas()["x"].dropna().tolist() == [1, 0.5, 300]


@pytest.mark.parametrize("paths", [["../up"], ["/root"], ["a/../../up"], ["a", "a"], ["a", "a/b"]])
def test_a_tables_paths_neither_leave_the_folder_nor_overwrite(tmp_path, paths):
    paths = [f"{tmp_path}{path}" if path.startswith("/") else path for path in paths]
    pennon.write_dataset({"path": paths, "b": pennon.blob_array([b"x"] * len(paths))}, "t")
    assert paths[-1] in run("export t out/", 4).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["t"]


def test_compact_drops_every_deleted_row_unless_given_a_threshold():
    pennon.write_dataset({"n": range(100_000)}, "t").delete("n = 5")
    for flags, stored in (" --deleted-threshold 0.1", 100_000), ("", 99_999):
        run("compact t" + flags)
        assert [fragment.physical_rows for fragment in lance.dataset("t").get_fragments()] == [
            stored
        ]

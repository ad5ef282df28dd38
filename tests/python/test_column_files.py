"""Reading fragments whose columns lie in several files or in none, warm or cold."""

import os
import subprocess
import sys

import lance
import pyarrow as pa
import pytest

import pennon


def structs(rows, name, value):
    return [{name: value(n)} for n in rows]


def test_struct_children_added_by_pylance(tmp_path):
    rows = range(60)
    first = {
        "id": rows,
        "s": structs(rows, "a", int),
        "l": [structs(range(n % 3), "x", int) for n in rows],
    }
    theirs = lance.write_dataset(pa.table(first), tmp_path, max_rows_per_file=25)
    added = {
        "s": structs(rows, "b", lambda n: f"text number {n:09}"),
        "l": [structs(range(n % 3), "y", str) for n in rows],
    }
    theirs.add_columns(pa.table(added).to_reader())
    theirs.insert(theirs.to_table().slice(5, 10))
    theirs.add_columns([pa.field("later", pa.list_(pa.float32(), 2))])
    theirs.delete("id % 7 = 0")
    ours, expected = pennon.dataset(tmp_path), theirs.to_table()
    assert expected["s"][0].as_py() == {"a": 1, "b": "text number 000000001"}
    assert ours.to_table() == expected
    assert ours.take([55, 3, 30, 3]) == expected.take([55, 3, 30, 3])
    for request in ({"columns": ["s.b"]}, {"filter": "s.a > 40 AND s.b LIKE '%5'"}):
        assert ours.to_table(**request) == theirs.to_table(**request)


def test_a_child_that_a_fragment_lacks_keeps_its_parents(tmp_path):
    both = {"s": [{"a": 1, "b": 2}], "l": [[{"x": 1, "y": 2}]]}
    fewer = {"s": [{"a": 3}, None], "l": [[{"x": 3}, None], []]}
    lance.write_dataset(pa.table(both), tmp_path).insert(pa.table(fewer))
    assert pennon.dataset(tmp_path).take([1, 0, 2], ["s.b", "l.y"]).to_pydict() == {
        "s": [{"b": None}, {"b": 2}, None],
        "l": [[{"y": None}, None], [{"y": 2}], []],
    }


def test_a_child_of_a_packed_struct(tmp_path):
    point = pa.struct([("x", pa.int32()), ("y", pa.int32())])
    schema = pa.schema([pa.field("p", point, metadata={"packed": "true"})])
    table = pa.table({"p": [{"x": n, "y": -n} for n in range(9)]}, schema)
    lance.write_dataset(table, tmp_path)
    ours = pennon.dataset(tmp_path)
    assert ours.to_table(["p.y"], filter="p.x > 6")["p.y"].to_pylist() == [-7, -8]
    assert ours.take([4], ["p.y"]).to_pylist() == [{"p": {"y": -4}}]


def test_reads_from_a_cold_disk(tmp_path):
    rows = range(200_000)
    table = pa.table({"id": rows, "text": [f"{n * 7919 % 100_003:x}" * (n % 9) for n in rows]})
    pennon.write_dataset(table, tmp_path, max_rows_per_file=70_000)
    wanted = [n * 7919 % len(rows) for n in range(500)]
    for read in (lambda d: d.take(wanted), lambda d: d.take([7]), lambda d: d.slice(0, 150_000)):
        for path in (tmp_path / "data").iterdir() if hasattr(os, "posix_fadvise") else []:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        found = read(pennon.dataset(tmp_path))
        assert found.num_rows and found == table.take(found["id"])


FEW_DESCRIPTORS = """
import resource, sys, pennon, pyarrow as pa
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
table = pa.table({"id": range(1200), "twice": range(0, 2400, 2)})
pennon.write_dataset(table, sys.argv[1], max_rows_per_file=2)
rows = [n * 7919 % 1200 for n in range(900)]
for dataset in [pennon.dataset(sys.argv[1]) for _ in range(5)]:
    assert dataset.to_table() == table
    assert dataset.to_table(filter="id >= 2") == table[2:]
    assert dataset.take(rows) == table.take(rows)
    assert dataset.take(rows[:200]) == table.take(rows[:200])
"""


@pytest.mark.parametrize("threads", ["1", "48"])
def test_more_files_than_may_be_open(tmp_path, threads):
    environment = {**os.environ, "PENNON_THREADS": threads}
    subprocess.run([sys.executable, "-c", FEW_DESCRIPTORS, tmp_path], env=environment, check=True)

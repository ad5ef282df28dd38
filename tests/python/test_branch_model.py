"""Random branches, clones, changes and cleanups by either library, against dicts."""

import random
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

import lance
import pyarrow as pa
import pytest

import pennon

NAMES = ["a", "a/b", "a/b/c", "é", "tree", "x.y"]


def body(id):
    return bytes([id % 251]) * (500 if id % 701 == 3 else 50 if id % 97 == 0 else 2)


def table(rows):
    blob = lance.blob_field("body", inline_size_threshold=10, dedicated_size_threshold=100)
    schema = pa.schema([("id", pa.int64()), ("value", pa.int64()), blob])
    return pa.table([list(rows), list(rows.values()), lance.blob_array(map(body, rows))], schema)


@dataclass(eq=False)
class Line:
    """A table or a branch, and each version that it should still have."""

    home: Path
    branch: str | None
    versions: dict[int, dict[int, int]]
    parent: "tuple[Line, int] | None" = None
    tags: dict[str, int] = field(default_factory=dict)

    def open(self, library, version=None):
        return library.dataset(self.home).checkout_version((self.branch, version))

    @property
    def rows(self):
        return self.versions[max(self.versions)]


class Model:
    def __init__(self, folder, seed):
        self.folder, self.random, self.count = folder, random.Random(seed), 0
        rows, options = self.fresh(2600), {"enable_stable_row_ids": seed % 2 == 0}
        writer = self.random.choice([pennon, lance])
        writer.write_dataset(table(rows), folder / "t", max_rows_per_file=1200, **options)
        self.lines = [Line(folder / "t", None, {1: rows})]

    def fresh(self, count):
        self.count += count
        return {id: id for id in range(self.count - count, self.count)}

    def name(self):
        return f"n{max(self.fresh(1))}"

    def step(self):
        steps = [self.change] * 7 + [self.branch, self.cleanup] * 3
        steps += [self.clone, self.tag, self.remove] * 2
        line = self.random.choice(self.lines)
        self.random.choice(steps)(line, self.random.choice([pennon, lance]))

    def change(self, line, library):
        ds, rows, pick = line.open(library), dict(line.rows), self.random.randrange(11)
        kinds = ["append", "overwrite", "delete", "update", "merge", "compact", "index", "restore"]
        match self.random.choice(kinds):
            case "append" | "overwrite" as mode:
                new = self.fresh(self.random.choice([3, 200]))
                library.write_dataset(table(new), ds, mode=mode)
                rows = rows | new if mode == "append" else new
            case "delete":
                ds.delete(f"id % 11 = {pick}")
                rows = {id: value for id, value in rows.items() if id % 11 != pick}
            case "update":
                ds.update({"value": "value + 1"}, f"id % 11 = {pick}")
                rows = {id: value + (id % 11 == pick) for id, value in rows.items()}
            case "merge":
                new = dict.fromkeys(list(rows)[::300], -pick) | self.fresh(2)
                upsert = ds.merge_insert("id").when_matched_update_all()
                upsert.when_not_matched_insert_all().execute(table(new))
                rows |= new
            case "compact":
                ds.optimize.compact_files()
            case "index":
                ds.create_scalar_index("id", "BTREE")
            case "restore":
                version = self.random.choice(list(line.versions))
                line.open(library, version).restore()
                rows = line.versions[version]
        latest = line.open(pennon).version
        line.versions |= dict.fromkeys(range(max(line.versions) + 1, latest + 1), rows)

    def branch(self, line, library):
        taken = [other.branch for other in self.lines if other.home == line.home]
        name = self.random.choice([name for name in [*NAMES, self.name()] if name not in taken])
        version = self.random.choice(list(line.versions))
        library.dataset(line.home).create_branch(name, (line.branch, version))
        self.lines.append(Line(line.home, name, {version: line.versions[version]}, (line, version)))

    def clone(self, line, library):
        version, home = self.random.choice(list(line.versions)), self.folder / self.name()
        ds, parent = line.open(library), None
        if self.random.random() < 0.4:
            ds.deep_clone(str(home), version)
        else:
            ds.shallow_clone(str(home), version)
            parent = line, version
            if library is lance:  # It leaves that to its caller.
                ds.tags.create(home.name, version)
                line.tags[home.name] = version
        self.lines.append(Line(home, None, {version: line.versions[version]}, parent))

    def tag(self, line, library):
        name, version = self.name(), self.random.choice(list(line.versions))
        library.dataset(line.home).tags.create(name, (line.branch, version))
        line.tags[name] = version

    def children(self, line):
        return [other for other in self.lines if other.parent and other.parent[0] is line]

    def cleanup(self, line, library):
        options = {"delete_unverified": True, "error_if_tagged_old_versions": False}
        line.open(library).cleanup_old_versions(timedelta(0), **options)
        forks = {child.parent[1] for child in self.children(line)} & set(line.versions)
        needed = {max(line.versions), *line.tags.values()}
        left = {version["version"] for version in line.open(pennon).versions()}
        # pylance keeps the version that a branch began from only while that shares files with it.
        assert left == needed | forks if library is pennon else left >= needed
        line.versions = {version: line.versions[version] for version in left}

    def remove(self, line, library):
        if line.branch is None:
            if line is self.lines[0] or self.children(line):
                return
            pennon.LanceDataset.drop(line.home)
        elif self.children(line) or line.tags:
            with pytest.raises(OSError, match=r"can ?not (be )?delete"):
                library.dataset(line.home).branches.delete(line.branch)
            return
        else:
            library.dataset(line.home).branches.delete(line.branch)
        self.lines.remove(line)

    def check(self, line, version):
        due = line.versions[version]
        for library in (pennon, lance):
            ds = line.open(library, version)
            found = ds.to_table(columns=["id", "value"]).to_pydict()
            assert sorted(zip(*found.values(), strict=True)) == sorted(due.items())
            assert ds.count_rows("id >= 1190 AND id < 2610") == sum(1190 <= i < 2610 for i in due)
            some = [at for at, id in enumerate(found["id"]) if len(body(id)) > 2 or at == 0]
            blobs = [blob for _, blob in ds.read_blobs("body", indices=some)] if some else []
            assert blobs == [body(found["id"][at]) for at in some]

    def check_all(self):
        for line in self.lines:
            for version in {max(line.versions), min(line.versions), *line.tags.values()}:
                self.check(line, version)
            branches = {it.branch for it in self.lines if it.home == line.home} - {None}
            for library in (pennon, lance):
                assert set(library.dataset(line.home).branches.list()) == branches


@pytest.mark.parametrize("seed", range(2))
def test_every_branch_and_clone_reads_as_the_model_has_it(seed, tmp_path):
    model = Model(tmp_path, seed)
    for _ in range(2):
        for _ in range(35):
            model.step()
        model.check_all()
    for line in model.lines:
        line.open(pennon).validate()

"""Random changes, some by Pennon and some by pylance, against a table kept in Python."""

import copy
import json
import random
from datetime import timedelta

import lance
import lance.file
import lance.optimize
import pyarrow as pa
import pytest

import pennon

ENGINES = [pennon, lance]
PLACE = pa.struct([("x", pa.int32()), ("town", pa.string())])
TYPES = {"id": pa.int64(), "n": pa.int32(), "text": pa.string(), "place": PLACE}
TYPES["tags"] = pa.list_(pa.int64())
BLOB = "body"
INDICES = [
    ("id", "BTREE"),
    ("id", "BLOOMFILTER"),
    ("n", "BTREE"),
    ("n", "BITMAP"),
    ("n", "ZONEMAP"),
]
INDICES += [("text", "NGRAM"), ("text", "BITMAP"), ("place.x", "BTREE"), ("tags", "LABEL_LIST")]
# The operations that hold nothing but fragments, whose JSON both libraries read.
CROSSING = ("Append", "Delete", "Update")


def engine_of(ds):
    return pennon if isinstance(ds, pennon.LanceDataset) else lance


def sent(operation, engine):
    members = dict(vars(operation))
    for name in (name for name in members if name.endswith("fragments")):
        texts = (json.dumps(fragment.to_json()) for fragment in members[name])
        members[name] = list(map(engine.FragmentMetadata.from_json, texts))
    return getattr(engine.LanceOperation, type(operation).__name__)(**members)


class Model:
    """One version: its column types and metadata, and its rows by id."""

    def __init__(self, blobs):
        self.types = {**TYPES, **({BLOB: lance.blob_field(BLOB).type} if blobs else {})}
        self.rows = {}
        self.metadata = {}

    def added_columns(self):
        return [name for name in self.types if name.startswith("extra")]


class History:
    """Each `do_` method makes one change to the table, and the same to the model."""

    def __init__(self, path, seed, stable, blobs, version):
        self.path, self.random, self.stable = str(path), random.Random(seed), stable
        self.model, self.versions, self.tags, self.log = Model(blobs), {}, {}, []
        self.counter, self.row_ids = 0, {}
        rows = self.new_rows(self.fresh_ids(40), self.model.types)
        options = {"enable_stable_row_ids": stable, "data_storage_version": version}
        engine = ENGINES[seed % 2]
        engine.write_dataset(self.table(rows), self.path, max_rows_per_file=15, **options)
        self.model.rows = {row["id"]: row for row in rows}
        self.record()
        for column, kind in INDICES[seed % 2 :: 2]:
            self.random.choice(ENGINES).dataset(self.path).create_scalar_index(column, kind)
        self.record()

    def fresh_ids(self, count):
        self.counter += count
        return list(range(self.counter - count, self.counter))

    def some_ids(self, count):
        return self.random.sample(sorted(self.model.rows), min(count, len(self.model.rows)))

    def value(self, name):
        r = self.random
        if name == "place":
            return {"x": r.choice([None, r.randrange(9)]), "town": r.choice(["Ely", "Rye"])}
        if r.random() < 0.15:
            return None
        if name == "tags":
            return r.sample(range(7), r.randrange(3))
        if name == BLOB:
            return r.randbytes(r.choice([0, 5, 5, 300, 70_000]))
        return f"text {r.randrange(1000)}" if name == "text" else r.randrange(100)

    def new_rows(self, ids, names):
        return [{name: id_ if name == "id" else self.value(name) for name in names} for id_ in ids]

    def table(self, rows):
        def column(name):
            values = [row[name] for row in rows]
            if name == BLOB:
                return lance.blob_array(values)
            return pa.array(values, self.model.types[name])

        return pa.table({name: column(name) for name in rows[0]})

    def some_columns(self):
        """All of them, or the required ones and a few others."""
        if self.random.random() < 0.5:
            return list(self.model.types)
        required = ("id", "n", "place")
        return [n for n in self.model.types if n in required or self.random.random() < 0.5]

    def condition(self):
        k, low = self.random.randrange(2, 7), self.random.randrange(self.counter)
        return self.random.choice(
            [
                (f"id % {k} = 1", lambda row: row["id"] % k == 1),
                (f"id >= {low} AND id < {low + 18}", lambda row: low <= row["id"] < low + 18),
                (f"NOT (n > {k * 5})", lambda row: row["n"] is not None and row["n"] <= k * 5),
                ("text IS NULL", lambda row: row["text"] is None),
                (f"place.x = {k}", lambda row: row["place"]["x"] == k),
                (f"id IN ({low}, {k})", lambda row: row["id"] in (low, k)),
                (f"array_has(tags, {k})", lambda row: k in (row["tags"] or [])),
                (f"contains(text, 'ext {k}')", lambda row: f"ext {k}" in (row["text"] or "")),
            ]
        )

    def put(self, row):
        old = self.model.rows.get(row["id"]) or dict.fromkeys(self.model.types)
        self.model.rows[row["id"]] = old | row

    def do_insert(self, ds):
        rows = self.new_rows(self.fresh_ids(self.random.randint(1, 25)), self.some_columns())
        ds.insert(self.table(rows), max_rows_per_file=12)
        for row in rows:
            self.put(row)

    def do_delete(self, ds):
        sql, test = self.condition()
        kept = {id_: row for id_, row in self.model.rows.items() if not test(row)}
        assert ds.delete(sql) == {"num_deleted_rows": len(self.model.rows) - len(kept)}
        self.model.rows = kept

    def do_update(self, ds):
        sql, test = (None, lambda row: True) if self.random.random() < 0.2 else self.condition()
        chosen = [row for row in self.model.rows.values() if test(row)]
        result = ds.update({"n": "n + 1", "text": "'updated'"}, sql)
        assert result == {"num_rows_updated": len(chosen)}
        for row in chosen:
            row.update(n=None if row["n"] is None else row["n"] + 1, text="updated")

    def do_merge(self, ds):
        r, old = self.random, self.model.rows
        rows = self.new_rows(self.some_ids(8) + self.fresh_ids(4), self.some_columns())
        r.shuffle(rows)
        matched = r.choice(["keep", "update", "update", "update if", "delete"])
        inserts, prunes = matched == "keep" or r.random() < 0.6, r.random() < 0.25
        merge = ds.merge_insert("id")
        if matched == "delete":
            merge = merge.when_matched_delete()
        elif matched != "keep":
            condition = "source.n > target.n" if matched == "update if" else None
            merge = merge.when_matched_update_all(condition)
        if inserts:
            merge = merge.when_not_matched_insert_all()
        if prunes:
            merge = merge.when_not_matched_by_source_delete("id % 5 = 0")
        result = merge.execute(self.table(rows))

        def is_newer(row):
            return None not in (pair := (row["n"], old[row["id"]]["n"])) and pair[0] > pair[1]

        known, given = [row for row in rows if row["id"] in old], {row["id"] for row in rows}
        updated = {"update": known, "update if": list(filter(is_newer, known))}.get(matched, [])
        inserted = [row for row in rows if inserts and row["id"] not in old]
        deleted = [row["id"] for row in known if matched == "delete"]
        deleted += [id_ for id_ in old if prunes and id_ not in given and id_ % 5 == 0]
        counts = [result[f"num_{kind}_rows"] for kind in ("updated", "inserted", "deleted")]
        assert counts == [len(updated), len(inserted), len(deleted)]
        for row in updated + inserted:
            self.put(row)
        for id_ in deleted:
            del old[id_]

    def do_add_columns(self, ds):
        name, how = f"extra{self.fresh_ids(1)[0]}", self.random.randrange(5)
        ids = ds.to_table(columns=["id"])["id"].to_pylist()
        values = {id_: id_ * 3 for id_ in ids}

        def column(ids):
            return pa.record_batch({name: pa.array([values.get(i) for i in ids], pa.int64())})

        if how == 0 or not ids:
            ds.add_columns(pa.field(name, pa.int64()))
            values = {}
        elif how == 1:
            ds.add_columns({name: "id * 3"})
        elif how == 2:
            ds.add_columns(lambda batch: column(batch["id"].to_pylist()), read_columns=["id"])
        elif how == 3:
            ds.add_columns(pa.Table.from_batches([column(ids[:1]), column(ids[1:])]).to_reader())
        else:
            values = {id_: id_ * 3 for id_ in self.some_ids(10)}
            ds.merge(column(values).append_column("id", pa.array(list(values))), "id")
        self.model.types[name] = pa.int64()
        for id_, row in self.model.rows.items():
            row[name] = values.get(id_)

    def do_alter_columns(self, ds):
        for old in self.random.sample(self.model.added_columns() or [None], 1):
            if old is None:
                wider = pa.int64() if self.model.types["n"] == pa.int32() else pa.int32()
                for index in ds.describe_indices():  # pylance casts no column that has one.
                    if index.field_names == ["n"] and isinstance(ds, lance.LanceDataset):
                        ds.drop_index(index.name)
                        self.record()
                ds.alter_columns({"path": "n", "data_type": wider})
                self.model.types["n"] = wider
                return
            new, types = f"extra{self.fresh_ids(1)[0]}", self.model.types
            retype = {"data_type": pa.int32()} if self.random.random() < 0.5 else {}
            ds.alter_columns({"path": old, "name": new, **retype})
            types[old] = retype.get("data_type", types[old])
            self.model.types = {new if name == old else name: t for name, t in types.items()}
            for row in self.model.rows.values():
                row[new] = row.pop(old)

    def do_drop_columns(self, ds):
        for name in self.model.added_columns()[:1]:
            ds.drop_columns([name])
            for holder in (self.model.types, *self.model.rows.values()):
                del holder[name]

    def do_metadata(self, ds):
        key, value = self.random.choice("ab"), self.random.choice(["one", "two", None])
        ds.update_schema_metadata({key: value})
        self.model.metadata = {k: v for k, v in (self.model.metadata | {key: value}).items() if v}

    def do_compact(self, ds):
        before = ds.to_table(columns=["id"])
        ds.optimize.compact_files(target_rows_per_fragment=self.random.choice([10, 20, 1000]))
        if isinstance(ds, pennon.LanceDataset):
            assert ds.to_table(columns=["id"]) == before

    def do_create_index(self, ds):
        ds.create_scalar_index(*self.random.choice(INDICES))

    def do_update_indices(self, ds):
        ds.optimize.optimize_indices(num_indices_to_merge=self.random.choice([None, 0, 2]))

    def do_drop_index(self, ds):
        for index in ds.describe_indices()[:1]:
            ds.drop_index(index.name)

    def do_tag(self, ds):
        name, version = f"tag{self.fresh_ids(1)[0]}", self.random.choice(sorted(self.versions))
        ds.tags.create(name, version)
        self.tags[name] = version

    def do_restore(self, ds):
        version = self.random.choice(sorted(self.versions))
        ds.checkout_version(version).restore()
        self.model, self.row_ids = copy.deepcopy(self.versions[version]), {}

    def do_cleanup(self, ds):
        self.check_every_version()
        ds.cleanup_old_versions(older_than=timedelta(0), error_if_tagged_old_versions=False)
        kept = {ds.version, *self.tags.values()}
        self.versions = {version: self.versions[version] for version in kept}

    def commit(self, ds, operation):
        """By either library, whichever wrote the files."""
        ours = isinstance(ds, pennon.LanceDataset)
        engine = self.random.choice(ENGINES) if type(operation).__name__ in CROSSING else None
        if engine is None or (engine is pennon) == ours:
            return type(ds).commit(self.path, operation, read_version=ds.version)
        self.log.append(f"committed by {engine.__name__}")
        return engine.LanceDataset.commit(
            self.path, sent(operation, engine), read_version=ds.version
        )

    def do_delete_in_parts(self, ds):
        sql, test = self.condition()
        left = {part.fragment_id: part.delete(sql) for part in ds.get_fragments()}
        gone = [id_ for id_, fragment in left.items() if fragment is None]
        self.commit(
            ds, engine_of(ds).LanceOperation.Delete(list(filter(None, left.values())), gone, sql)
        )
        self.model.rows = {id_: row for id_, row in self.model.rows.items() if not test(row)}

    def do_append_in_parts(self, ds):
        engine, transactions = engine_of(ds), []
        for _ in range(2):
            rows = self.new_rows(self.fresh_ids(self.random.randint(1, 15)), self.some_columns())
            write = engine.fragment.write_fragments
            transactions.append(write(self.table(rows), self.path, return_transaction=True))
            for row in rows:
                self.put(row)
        if self.random.random() < 0.5:
            engine.LanceDataset.commit_batch(self.path, transactions)
        else:
            fragments = [f for each in transactions for f in each.operation.fragments]
            self.commit(ds, engine.LanceOperation.Append(fragments))

    def do_update_in_parts(self, ds):
        rows = self.new_rows(self.some_ids(10), ["id", "n", "tags"])
        if not rows:
            return
        done = [part.update_columns(self.table(rows), "id") for part in ds.get_fragments()]
        fields = sorted({id_ for _, ids in done for id_ in ids})
        update = engine_of(ds).LanceOperation.Update
        fragments = [fragment for fragment, _ in done]
        self.commit(
            ds,
            update(
                updated_fragments=fragments, fields_modified=fields, update_mode="rewrite_columns"
            ),
        )
        for row in rows:
            self.put(row)

    def do_merge_uncommitted(self, ds):
        rows = self.new_rows(self.some_ids(8) + self.fresh_ids(4), self.model.types)
        merge = ds.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
        transaction, _ = merge.execute_uncommitted(self.table(rows))
        type(ds).commit(self.path, transaction)
        for row in rows:
            self.put(row)

    def do_add_columns_in_parts(self, ds):
        name = f"extra{self.fresh_ids(1)[0]}"
        if done := [part.merge_columns({name: "id * 3"}) for part in ds.get_fragments()]:
            self.commit(ds, engine_of(ds).LanceOperation.Merge([f for f, _ in done], done[0][1]))
            self.model.types[name] = pa.int64()
            for id_, row in self.model.rows.items():
                row[name] = id_ * 3

    def do_replace_data(self, ds):
        """A column that has a file to itself, as pylance asks."""
        engine, name = engine_of(ds), (self.model.added_columns() or [None])[-1]
        for part in ds.get_fragments()[:1] if name else []:
            if [ds.lance_schema.field(name).id()] in [file.fields for file in part.data_files()]:
                path, type_ = f"{name}-{self.fresh_ids(1)[0]}.lance", self.model.types[name]
                with engine.file.LanceFileWriter(
                    f"{self.path}/data/{path}", version=ds.data_storage_version
                ) as out:
                    out.write_batch(pa.table({name: pa.array([7] * part.physical_rows, type_)}))
                file = engine.fragment.DataFile.create(ds, path)
                group = engine.LanceOperation.DataReplacementGroup(part.fragment_id, file)
                self.commit(ds, engine.LanceOperation.DataReplacement([group]))
                for id_ in part.to_table(columns=["id"])["id"].to_pylist():
                    self.model.rows[id_][name] = 7

    def do_compact_in_parts(self, ds):
        compaction = engine_of(ds).optimize.Compaction
        plan = compaction.plan(ds, {"target_rows_per_fragment": self.random.choice([20, 1000])})
        compaction.commit(ds, [task.execute(ds) for task in plan.tasks[self.random.randrange(2) :]])

    def step(self):
        common = ["insert", "delete", "update", "merge", "merge", "add_columns", "compact"]
        rare = ["alter_columns", "alter_columns", "drop_columns", "metadata", "tag", "restore"]
        indices = ["create_index", "create_index", "update_indices", "update_indices", "drop_index"]
        shared = ["delete", "append", "update", "add_columns", "compact"]
        shared = [*(f"{name}_in_parts" for name in shared), "merge_uncommitted", "replace_data"] * 2
        name = self.random.choice([*common, *common, *rare, *indices, *shared, "cleanup"])
        engine = self.random.choice([pennon, *ENGINES])
        self.log.append(f"{engine.__name__} {name}")
        getattr(self, f"do_{name}")(engine.dataset(self.path))
        self.record()

    def record(self):
        latest = pennon.dataset(self.path).version
        for version in range(max(self.versions, default=0) + 1, latest + 1):
            self.versions[version] = copy.deepcopy(self.model)
        self.check(latest)
        if self.stable:
            found = pennon.dataset(self.path).to_table(columns=["id"], with_row_id=True)
            row_ids = dict(zip(*found.to_pydict().values(), strict=True))
            assert len(set(row_ids.values())) == len(row_ids), self.log
            assert all(self.row_ids.get(id_, row) == row for id_, row in row_ids.items()), self.log
            self.row_ids = row_ids

    def check(self, version):
        model, seen = self.versions[version], []
        for engine in ENGINES:
            context = f"{engine.__name__} reading version {version} after {self.log}"
            ds = engine.dataset(self.path, version=version)
            assert ds.schema.names == list(model.types), context
            assert all(f.name == BLOB or f.type == model.types[f.name] for f in ds.schema), context
            assert ds.schema_metadata == model.metadata, context
            assert ds.count_rows() == len(model.rows), context
            blobs = {"blob_handling": "all_binary"} if BLOB in model.types else {}
            table = ds.scanner(with_row_id=True, **blobs).to_table()
            rows = table.drop_columns("_rowid").sort_by("id").to_pylist()
            assert rows == [model.rows[id_] for id_ in sorted(model.rows)], context
            for sql, test in (self.condition() for _ in range(4)):
                found = sorted(ds.to_table(["id"], filter=sql)["id"].to_pylist())
                assert found == [row["id"] for row in rows if test(row)], f"{sql}: {context}"
            seen.append(table.select(["id", "_rowid"]).to_pydict())
        assert seen[0] == seen[1], self.log

    def check_every_version(self):
        for engine in ENGINES:
            ds = engine.dataset(self.path)
            assert [entry["version"] for entry in ds.versions()] == sorted(self.versions)
            assert {name: tag["version"] for name, tag in ds.tags.list().items()} == self.tags
            ds.validate()
        for version in self.versions:
            self.check(version)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable ids"])
@pytest.mark.parametrize(
    ("version", "blobs"), [("2.2", True), ("2.2", False), ("2.1", False), ("2.0", False)]
)
def test_every_version_equals_the_model(tmp_path, seed, stable, version, blobs):
    seed += 2 * stable + 4 * blobs + 8 * int(version[-1])
    history = History(tmp_path / "table", seed, stable, blobs, version)
    for _ in range(48):
        history.step()
    history.check_every_version()

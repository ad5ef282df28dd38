"""Changes at the edges of chunks, zones, batches, pages, bitmaps and fragments, against numpy.

`MODEL_SEED` chooses other histories; `scripts/soak` tries one after another.
"""

import itertools
import os
import shutil

import lance
import lance.optimize
import numpy as np
import pytest
from comparison import assert_same
from large_model import PATTERNS, SIZES, Model, Words, edge, numbers, pick

import pennon

SEED = int(os.environ.get("MODEL_SEED", 0))
ENGINES = [pennon, lance]
INDICES = {"id": ["BTREE", "BLOOMFILTER", "ZONEMAP"], "n": ["BTREE"], "odd": ["BITMAP"]}


class History:
    """Each `do_` method makes one change to the table, and the same to the model.

    It returns true if the rows may now be in any order, which the model then takes from pylance.
    """

    def __init__(self, path, rng, rows, wide, **options):
        self.path, self.rng, self.rows = str(path), rng, rows
        self.model = Model(Words(rng) if wide else None)
        self.model.ids = self.model.new_ids(rng, rows + rng.integers(-1, 2))
        self.stable, self.row_ids = options["enable_stable_row_ids"], np.empty(0, np.int64)
        engine, options = rng.choice(ENGINES), options | {"max_rows_per_file": self.fragment_rows()}
        print(engine.__name__, "writes", len(self.model.ids), options)
        engine.write_dataset(self.model.table(self.model.ids), self.path, **options)
        for column, kinds in INDICES.items():
            engine, kind = rng.choice(ENGINES), str(rng.choice(kinds))
            print(engine.__name__, "indexes", column, kind)
            engine.dataset(self.path).create_scalar_index(column, kind)
        self.saved = (1 + len(INDICES), self.model.copy())
        self.check(reordered=False)

    def fragment_rows(self):
        """Several containers of a bitmap, and in a large table over a page."""
        size = 1_048_576 if self.rows > 2_000_000 else 131_072
        return int(size * self.rng.integers(1, 3) + self.rng.choice([-1, 0, 1, 70_000]))

    def pick(self, pattern, engine=lance):
        key = self.rng.choice(["id", "_rowaddr"]) if engine is pennon else "id"
        sql, chosen = pick(self.rng, pattern, self.model.ids, self.addresses, key)
        print(f"  {pattern}: {chosen.sum()} of {len(chosen)} rows, {sql}")
        return sql, chosen

    def do_delete(self, engine, ds, pattern):
        sql, chosen = self.pick(pattern, engine)
        assert ds.delete(sql) == {"num_deleted_rows": chosen.sum()}
        self.model.ids = self.model.ids[~chosen]

    def do_update(self, engine, ds, pattern):
        model = self.model
        sql, chosen = self.pick(pattern, engine)
        assert ds.update({"n": "n + 1"}, sql) == {"num_rows_updated": chosen.sum()}
        model.n[model.ids[chosen]] += model.n[model.ids[chosen]] >= 0
        model.ids = np.r_[model.ids[~chosen], model.ids[chosen]]
        return engine is lance

    def do_merge(self, engine, ds, pattern):
        """The source has live keys, deleted ones and new ones; or only live ones and one column."""
        model, rng = self.model, self.rng
        known = model.ids[self.pick(pattern)[1]]
        merge, names, new = ds.merge_insert("id").when_matched_update_all(), ["id", "n"], known[:0]
        if rng.random() < 0.6 or not len(known):
            gone = np.setdiff1d(np.arange(len(model.n)), model.ids, assume_unique=True)
            new = np.r_[gone[:: len(gone) // 3000 + 1], model.new_ids(rng, 1000)]
            merge, names = merge.when_not_matched_insert_all(), None
        model.n[known] = numbers(rng, len(known))
        source = np.r_[known, new]
        result = merge.execute(model.table(source[:: rng.choice([1, -1])], names))
        assert (result["num_updated_rows"], result["num_inserted_rows"]) == (len(known), len(new))
        model.ids = np.r_[model.ids, new]
        return True

    def do_append(self, engine, ds, pattern):
        rows = max(self.rows - len(self.model.ids), self.rng.choice(SIZES[:-2]))
        ids = self.model.new_ids(self.rng, rows + self.rng.integers(-1, 2))
        ds.insert(self.model.table(ids), max_rows_per_file=self.fragment_rows())
        self.model.ids = np.r_[self.model.ids, ids]

    def do_update_all(self, engine, ds, pattern):
        assert ds.update({"n": "id % 1000"}) == {"num_rows_updated": len(self.model.ids)}
        self.model.n = np.arange(len(self.model.n)) % 1000
        return engine is lance

    def do_add_column(self, engine, ds, pattern):
        model, how = self.model, self.rng.integers(3)
        if model.extra is not None:
            ds.drop_columns(["extra"])
        model.extra = numbers(self.rng, len(model.n))
        if how == 0:
            ds.add_columns({"extra": "id * 3"})
            model.extra = np.arange(len(model.n)) * 3
        elif how == 1 and engine is pennon:
            ds.add_columns(model.table(model.ids, ["extra"]).to_reader(self.rng.choice(SIZES[1:])))
        else:
            model.extra[model.ids[self.pick(pattern)[1]]] = -1
            ds.merge(model.table(np.flatnonzero(model.extra >= 0), ["id", "extra"]), "id")

    def do_compact(self, engine, ds, pattern):
        ds.optimize.compact_files(target_rows_per_fragment=self.fragment_rows())
        return engine is lance

    def do_delete_in_parts(self, engine, ds, pattern):
        sql, chosen = self.pick(pattern, engine)
        left = {part.fragment_id: part.delete(sql) for part in ds.get_fragments()}
        gone = [id_ for id_, fragment in left.items() if fragment is None]
        delete = engine.LanceOperation.Delete(list(filter(None, left.values())), gone, sql)
        ds.commit(self.path, delete, read_version=ds.version)
        self.model.ids = self.model.ids[~chosen]

    def do_update_in_parts(self, engine, ds, pattern):
        ids = self.model.ids[self.pick(pattern)[1]]
        self.model.n[ids] = numbers(self.rng, len(ids))
        source = self.model.table(ids[::-1], ["id", "n"])
        fragments, fields = zip(
            *(part.update_columns(source, "id") for part in ds.get_fragments()), strict=True
        )
        update = engine.LanceOperation.Update(
            [], list(fragments), [], max(fields), [], "rewrite_columns"
        )
        ds.commit(self.path, update, read_version=ds.version)

    def do_compact_in_parts(self, engine, ds, pattern):
        compaction = engine.optimize.Compaction
        plan = compaction.plan(ds, {"target_rows_per_fragment": self.fragment_rows()})
        compaction.commit(ds, [task.execute(ds) for task in plan.tasks])
        return engine is lance

    def do_update_indices(self, engine, ds, pattern):
        ds.optimize.optimize_indices()

    def do_restore(self, engine, ds, pattern):
        (version, model), self.saved = self.saved, (ds.version, self.model)
        ds.checkout_version(version).restore()
        self.model, self.row_ids = model.copy(), self.row_ids[:0]

    def step(self, name, pattern):
        engine = self.rng.choice([pennon, *ENGINES])
        print(engine.__name__, name)
        self.check(getattr(self, f"do_{name}")(engine, engine.dataset(self.path), pattern))
        if len(self.model.ids) < self.rows // 2:
            self.step("append", None)

    def check(self, reordered):
        model = self.model
        keys = {"columns": ["id"], "with_row_id": True, "with_row_address": True}
        theirs = lance.dataset(self.path).to_table(**keys)
        ids, row_ids, self.addresses = (column.to_numpy().astype(np.int64) for column in theirs)
        if reordered:
            assert np.array_equal(np.sort(ids), np.sort(model.ids))
            model.ids = ids
        expected = model.table(model.ids)
        for engine in ENGINES:
            ds = engine.dataset(self.path)
            assert_same(ds.to_table(), expected)
            assert ds.count_rows() == len(expected)
            if len(expected):
                self.check_filters(ds, expected)
                self.check_takes(ds, expected, row_ids)
        assert_same(pennon.dataset(self.path).to_table(**keys), theirs)
        if self.stable:
            self.check_row_ids(row_ids)

    def check_filters(self, ds, expected):
        rng, ids = self.rng, self.model.ids
        n, some = self.model.n[ids], self.model.n[rng.choice(ids)]
        by_value = [(f"n = {some}", (n == some) & (n >= 0)), (f"n > {some}", n > some)]
        by_value += [("n IS NULL AND odd", (n < 0) & (ids % 2 == 1)), ("n >= 1024", n >= 1024)]
        by_place = pick(rng, rng.choice(PATTERNS), ids, self.addresses, "id")
        for sql, chosen in (by_value[rng.integers(4)], by_place, (None, ids >= 0)):
            rows = np.flatnonzero(chosen)
            if sql:
                assert ds.count_rows(sql) == len(rows), sql
                columns = ["id", rng.choice(expected.column_names[1:])]
                assert_same(ds.to_table(columns, sql), expected.select(columns).filter(chosen))
            offset, limit = edge(rng, len(rows)), 1 + edge(rng, 70_000)
            found = ds.to_table(filter=sql, offset=offset, limit=limit)
            assert_same(found, expected.take(rows[offset:][:limit]))

    def check_takes(self, ds, expected, row_ids):
        """At random, at edges among the live and the stored rows, and on both sides of gaps."""
        rng, last = self.rng, len(expected) - 1
        gaps = np.flatnonzero(np.diff(self.addresses) != 1)
        gaps = rng.choice(gaps, min(len(gaps), 100), replace=False)
        edges = np.flatnonzero((self.addresses + 1) % 8192 <= 1)
        rows = np.r_[0, last, gaps, gaps + 1, edges, [edge(rng, last) for _ in range(30)]]
        rows = rng.permutation(np.r_[rows, rng.integers(last + 1, size=200)])
        assert_same(ds.take(rows), expected.take(rows))
        assert_same(ds.take(rows[:1]), expected.take(rows[:1]))
        assert_same(ds._take_rows(row_ids[rows].tolist()), expected.take(rows))

    def check_row_ids(self, row_ids):
        """A row that was live before keeps its id, and no two rows have the same."""
        now = np.full(len(self.model.n), -1)
        now[self.model.ids] = row_ids
        before, after = self.row_ids, now[: len(self.row_ids)]
        assert np.all((before == after) | (before < 0) | (after < 0))
        assert np.all(np.diff(np.sort(row_ids)) > 0)
        self.row_ids = now


@pytest.mark.parametrize(
    ("rows", "wide", "version", "stable"),
    [
        (400_000, True, "2.2", False),
        (400_000, True, "2.0", True),
        (600_000, False, "2.1", True),
        (2_300_000, False, "2.2", False),
    ],
)
def test_large_tables_equal_the_model(tmp_path, rows, wide, version, stable):
    rng = np.random.default_rng([SEED, rows, int(version[-1])])
    if SEED:
        version, stable = str(rng.choice(["2.0", "2.1", "2.2"])), bool(rng.integers(2))
    options = {"data_storage_version": version, "enable_stable_row_ids": stable}
    history = History(tmp_path / "table", rng, rows, wide, **options)
    steps = [("delete", pattern) for pattern in [*PATTERNS, "run"]]
    others = ["update", "update", "update", "merge", "merge", "add_column", "add_column"]
    others += ["append", "update_all", "compact", "compact", "restore"]
    others += ["update_indices", "update_indices"]
    others += ["delete_in_parts", "update_in_parts", "compact_in_parts"]
    steps += zip(others, itertools.cycle(rng.permutation(PATTERNS)))
    for number in rng.permutation(len(steps)):
        history.step(*steps[number])
    pennon.dataset(history.path).validate()
    shutil.rmtree(history.path)

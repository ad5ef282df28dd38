"""Write, scan, filter and take, beside pylance, Vortex and Parquet.

    python benchmarks/speed.py [--tables lineitem,...] [--engines pennon,...] [--chart FILE.svg]

Engines take turns in each round, every result is compared with the input, and each cell is a
median in milliseconds with a warm page cache. A write includes syncing its files. Scans and
filters open the table first; the takes use an open one, and new random rows each time.
"""

import argparse
import importlib
import json
import os
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tables import TABLES, Table, load, without_views

Cells = dict[str, dict[str, float]]
OPERATIONS = ["take 1", "take 1000", "open + take 1", "scan", "filter", "write"]


class Lance:
    """One package reads what the same or the other wrote."""

    def __init__(self, reader: str, writer: str, **options: Any) -> None:
        self.open = importlib.import_module(reader).dataset
        self.write_dataset = partial(importlib.import_module(writer).write_dataset, **options)

    def write(self, data: pa.Table, table: Table, path: Path) -> None:
        split = {"max_rows_per_file": table.rows_per_file} if table.rows_per_file else {}
        dataset = self.write_dataset(data, path, **split)
        if table.deleted_from:
            dataset.delete(f"bucket >= {table.deleted_from}")

    def scan(self, path: Path, table: Table | None) -> pa.Table:
        return self.open(path).to_table(filter=table and f"{table.key} < {table.below}")

    def take(self, opened: Any, rows: np.ndarray) -> pa.Table:
        return opened.take(pa.array(rows))


class Vortex:
    def __init__(self) -> None:
        self.vortex = importlib.import_module("vortex")

    def open(self, path: Path) -> Any:
        return self.vortex.open(str(path))

    def write(self, data: pa.Table, table: Table, path: Path) -> None:
        self.vortex.io.write(data, str(path))

    def scan(self, path: Path, table: Table | None) -> pa.Table:
        keep = table and self.vortex.expr.column(table.key) < table.below
        return self.open(path).to_arrow(expr=keep).read_all()

    def take(self, opened: Any, rows: np.ndarray) -> pa.Table:
        ascending, order = np.unique(rows, return_inverse=True)
        found = opened.scan(indices=self.vortex.array(pa.array(ascending))).to_arrow().read_all()
        return without_views(found).take(order)


class Parquet:
    def write(self, data: pa.Table, table: Table, path: Path) -> None:
        pq.write_table(data, path)

    def scan(self, path: Path, table: Table | None) -> pa.Table:
        return pq.read_table(path, filters=table and [(table.key, "<", table.below)])


ENGINES: dict[str, Callable[[], Any]] = {
    "pennon": lambda: Lance("pennon", "pennon"),
    "pennon-on-pylance": lambda: Lance("pennon", "lance"),
    "pylance": lambda: Lance("lance", "lance"),
    "vortex": Vortex,
    "parquet": Parquet,
    "pennon-small": lambda: Lance("pennon", "pennon", favour_size=True),
}


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


class Trial:
    """The samples of every engine on one table."""

    def __init__(self, data: pa.Table, table: Table) -> None:
        self.data, self.table, self.rng = data, table, np.random.default_rng(0)
        live = data.filter(pc.field("bucket") < table.deleted_from) if table.deleted_from else data
        self.live = live.combine_chunks()
        self.kept = self.live.filter(pc.field(table.key) < table.below)
        self.samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def time(self, name: str, operation: str, call: Callable[[], Any], due: Any = None) -> None:
        start = time.perf_counter()
        found = call()
        self.samples[operation][name].append(1e3 * (time.perf_counter() - start))
        if due is not None and not found.cast(due.schema).equals(due):
            raise SystemExit(f"{name} got {operation} wrong")

    def round(self, name: str, engine: Any, folder: Path) -> None:
        path = folder / "table"

        def write() -> None:
            engine.write(self.data, self.table, path)
            for file in files_in(folder):
                with file.open("rb") as written:
                    os.fsync(written.fileno())

        def take(operation: str, count: int, opened: Callable[[], Any]) -> None:
            rows = self.rng.integers(0, len(self.live), count)
            self.time(name, operation, lambda: engine.take(opened(), rows), self.live.take(rows))

        self.time(name, "write", write)
        self.samples["size MB"][name].append(sum(f.stat().st_size for f in files_in(folder)) / 1e6)
        for _ in range(2):
            self.time(name, "scan", lambda: engine.scan(path, None), self.live)
            self.time(name, "filter", lambda: engine.scan(path, self.table), self.kept)
        if hasattr(engine, "take"):
            for _ in range(3):
                take("open + take 1", 1, lambda: engine.open(path))
            dataset = engine.open(path)
            engine.take(dataset, self.rng.integers(0, len(self.live), 1000))
            for count in [1] * 40 + [1000] * 4:
                take(f"take {count}", count, lambda: dataset)


def measure(name: str, engines: dict[str, Any], scale: float, rounds: int) -> Cells:
    table = TABLES[name]
    trial = Trial(load(name, scale), table)
    if table.rows_per_file or table.deleted_from:
        engines = {key: engine for key, engine in engines.items() if isinstance(engine, Lance)}
    for _ in range(rounds):
        for key, engine in engines.items():
            folder = Path(tempfile.mkdtemp(prefix="pennon-benchmark-"))
            try:
                trial.round(key, engine, folder)
            finally:
                shutil.rmtree(folder)
    medians = {
        operation: {
            key: statistics.median(times) for key, times in trial.samples[operation].items()
        }
        for operation in [*OPERATIONS, "size MB"]
    }
    print(f"\n{name}: {len(trial.data):,} rows, {trial.data.nbytes / 1e6:,.0f} MB")
    print(" " * 14 + "".join(f"{key:>20}" for key in engines))
    for operation, cells in medians.items():
        shown = (cell(cells.get(key), cells.get("pylance")) for key in engines)
        print(f"{operation:14}" + "".join(f"{text:>20}" for text in shown), flush=True)
    return medians


def cell(value: float | None, peer: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" + (f" ({peer / value:.2f}x)" if peer else "")


def chart(results: dict[str, Cells], path: Path) -> None:
    """Each engine's speed as a multiple of pylance's."""
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams.update({"svg.fonttype": "none", "font.size": 9, "svg.hashsalt": "pennon"})
    shown = {"pennon": "#1f5fbf", "pennon-on-pylance": "#8db4ee", "vortex": "#999999"}
    figure, axes = pyplot.subplots(1, len(results), figsize=(10, 3.6), sharey=True, squeeze=False)
    for panel, (name, cells) in zip(axes[0], results.items(), strict=True):
        for place, (key, colour) in enumerate(shown.items()):
            ratios = [cells[op]["pylance"] / cells[op].get(key, np.nan) for op in OPERATIONS]
            if key == "pennon-on-pylance":
                ratios[OPERATIONS.index("write")] = np.nan
            rows = np.arange(len(OPERATIONS)) + 0.27 * (place - 1)
            bars = panel.barh(rows, ratios, 0.27, color=colour, label=key)
            panel.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=name, xlabel="times as fast as pylance")
        panel.margins(x=0.12)
        panel.spines[["top", "right"]].set_visible(False)
    axes[0][0].set_yticks(range(len(OPERATIONS)), OPERATIONS)
    axes[0][0].invert_yaxis()
    axes[0][-1].legend(frameon=False, loc="lower right")
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", default="lineitem,embeddings,documents", help="or all")
    parser.add_argument("--engines", default="pennon,pennon-on-pylance,pylance,vortex,parquet")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path)
    parser.add_argument("--chart", type=Path)
    given = parser.parse_args()
    engines = {name: ENGINES[name]() for name in given.engines.split(",")}
    names = list(TABLES) if given.tables == "all" else given.tables.split(",")
    results = {name: measure(name, engines, given.scale, given.rounds) for name in names}
    if given.json:
        given.json.write_text(json.dumps(results, indent=1))
    if given.chart:
        chart(results, given.chart)


if __name__ == "__main__":
    main()

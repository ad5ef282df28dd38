"""Ray, Daft and Hugging Face on Pennon and on pylance: `python benchmarks/neighbours.py`.

The libraries are installed once, in an environment of their own, where `import lance` is either
`python/as-lance` or pylance: 15, and older ones for what fails on that. Each job has a million
rows with a text and a vector of 64 floats, in eight fragments, and checks its result. Times are
medians in seconds, after a first run that starts the workers.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

ROWS, ROUNDS = 1_000_000, 3


def jobs(folder: Path) -> dict[str, Callable[[str], int]]:
    """Each is given a free place for a table, and returns how many rows it has seen."""
    import daft
    import datasets
    import lance
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    import ray

    rng = np.random.default_rng(0)
    words = pa.array([rng.bytes(n).hex() for n in rng.integers(5, 60, 50_000)])
    vectors = pa.FixedSizeListArray.from_arrays(rng.random(64 * ROWS, np.float32), 64)
    text = words.take(rng.integers(len(words), size=ROWS))
    rows = pa.table({"id": np.arange(ROWS), "text": text, "vector": vectors})
    source = lance.write_dataset(rows, folder / "source", max_rows_per_file=ROWS // 8).uri
    filled = lance.write_dataset(rows, folder / "filled", max_rows_per_file=ROWS // 8).uri
    ray.init(num_cpus=2, include_dashboard=False, logging_level="error", log_to_driver=False)
    blocks = ray.data.from_arrow([rows.slice(at, ROWS // 8) for at in range(0, ROWS, ROWS // 8)])

    def lance_ray() -> Any:
        return import_module("lance_ray")

    def writing(write: Callable[[str], Any]) -> Callable[[str], int]:
        def job(uri: str) -> int:
            write(uri)
            return int(lance.dataset(uri).count_rows())

        return job

    def backfill(uri: str) -> int:
        name = Path(uri).name

        def length(batch: pa.RecordBatch) -> pa.RecordBatch:
            return pa.record_batch({name: pc.utf8_length(batch["text"])})

        lance_ray().add_columns(filled, transform=length, read_columns=["text"], concurrency=2)
        return int(lance.dataset(filled).count_rows(f"{name} > 0"))

    return {
        "Ray Data, read_lance": lambda _: ray.data.read_lance(source).materialize().count(),
        "Ray Data, write_lance": writing(blocks.write_lance),
        "lance-ray, write_lance": writing(lambda uri: lance_ray().write_lance(blocks, uri)),
        "lance-ray, add_columns": backfill,
        "Daft, read_lance": lambda _: len(daft.read_lance(source).to_arrow()),
        "Daft, write_lance": writing(lambda uri: daft.from_arrow(rows).write_lance(uri)),
        "Hugging Face, load_dataset": lambda uri: len(
            datasets.load_dataset(source, split="train", cache_dir=uri)
        ),
    }


def measure(folder: Path) -> None:
    figures = {}
    for number, (name, job) in enumerate(jobs(folder).items()):
        times = []
        try:
            for turn in range(1 + ROUNDS):
                start = time.perf_counter()
                assert job(str(folder / f"job_{number}_{turn}")) == ROWS
                times.append(time.perf_counter() - start)
            figures[name] = f"{statistics.median(times[1:]):.2f}"
        except (ImportError, TypeError) as error:  # It needs something that pylance has dropped.
            figures[name] = f"fails: {type(error).__name__}"
    (folder / "figures.json").write_text(json.dumps(figures))


def main() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "python"))
    from side_tools import searching, stand_in, with_neighbours, with_pylance

    columns = {}
    for engine in ("pennon", "15.0.0", "12.0.0", "4.0.0"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            python, settings = with_neighbours(folder)
            is_ours = engine == "pennon"
            paths = searching(*stand_in(folder / "name")) if is_ours else with_pylance(engine)
            done = subprocess.run(
                [python, __file__, folder], env=paths | settings, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr[-4000:]
            columns[engine] = json.loads((folder / "figures.json").read_text())
    for job in columns["pennon"]:
        print(job, *(f"  {engine:8}{times[job]}" for engine, times in columns.items()), sep="\n")


if __name__ == "__main__":
    measure(Path(sys.argv[1])) if sys.argv[1:] else main()

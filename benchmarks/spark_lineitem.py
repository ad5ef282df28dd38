"""TPC-H lineitem in Spark: Pennon beside Spark's Parquet, and beside lance-spark.

    python benchmarks/spark_lineitem.py [--scale 1] [--runs 5] [--no-lance-spark]

Each engine gets a JVM of its own, with Spark's default settings on every core. It writes the
table from the same Parquet file, queries what it wrote, and changes copies of it. A figure is the
median of `--runs` runs after two that warm the JVM, and the engines' answers must agree.

lance-spark runs on the newest Spark that it supports, which `uv` installs, and Maven fetches its
bundle. It is not given the changes. Parquet is timed on that Spark too, to show how much of
a difference is Spark's own.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

LANCE_SPARK = "org.lance:lance-spark-bundle-4.2_2.13:0.8.0"
ITS_SPARK = "pyspark==4.2.*"
WARM_UPS = 2

QUERIES = {
    "scan and aggregate": """
        SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), avg(l_discount),
               max(l_shipdate), sum(length(l_comment)), count(*)
        FROM lineitem GROUP BY ALL ORDER BY ALL""",
    "filter, clustered": """
        SELECT * FROM lineitem WHERE l_orderkey BETWEEN 30000 AND 31000""",
    "filter, scattered": """
        SELECT * FROM lineitem WHERE l_partkey = 1234""",
    "top 10": """
        SELECT * FROM lineitem ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 10""",
}


# One row in a hundred, of which a tenth are new.
CHANGES = """
    SELECT l_orderkey, l_linenumber + IF(l_partkey % 1000 = 0, 10, 0) AS l_linenumber,
           'changed' AS l_comment, * EXCEPT (l_orderkey, l_linenumber, l_comment)
    FROM lineitem WHERE l_partkey % 100 = 0"""
KEY = ["l_orderkey", "l_linenumber"]
REVENUE = "l_extendedprice * (1 - l_discount) AS revenue"
CHECKS = {
    "1% MERGE": "SELECT count(*), count_if(l_comment = 'changed'), sum(l_linenumber) FROM {t}",
    "backfill": "SELECT count(*), sum(revenue * l_linenumber) FROM {t}",
}


def changes_to_lance(spark: Any, table: Path) -> dict[str, Callable[[], object]]:
    name = f"pennon.`{table}`"
    merge = f"""MERGE INTO {name} t USING changes s ON {" AND ".join(f"t.{k} = s.{k}" for k in KEY)}
                WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""

    def backfill() -> None:
        spark.sql(f"SELECT _rowaddr, {REVENUE} FROM {name}").createOrReplaceTempView("revenues")
        spark.sql(f"ALTER TABLE {name} ADD COLUMNS revenue FROM revenues")

    index = f"ALTER TABLE {name} CREATE INDEX by_part USING btree (l_partkey)"
    return {
        "1% MERGE": partial(spark.sql, merge),
        "backfill": backfill,
        "index build": partial(spark.sql, index),
    }


def changes_to_parquet(spark: Any, table: Path) -> dict[str, Callable[[], object]]:
    """Parquet's files cannot be changed, so these write them all again."""
    old, changes = spark.table("lineitem"), spark.table("changes")
    merged = old.join(changes, KEY, "anti").unionByName(changes)
    frames = {"1% MERGE": merged, "backfill": old.selectExpr("*", REVENUE)}
    return {it: partial(own.write.parquet, str(table), "overwrite") for it, own in frames.items()}


def median_seconds(
    work: Callable[[], object], runs: int, before: Callable[[], object] = int
) -> float:
    times = []
    for _ in range(WARM_UPS + runs):
        before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UPS:])


def measure(source: str, folder: Path, settings: dict[str, str], runs: int) -> dict[str, Any]:
    """Runs in a process of its own, which may have another pyspark and no pennon."""
    from pyspark.sql import SparkSession

    local = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[*]").config(map={**local, **settings}).getOrCreate()
    rows = spark.read.parquet(str(folder / "lineitem.parquet"))
    table = folder / "table.lance"

    def write() -> None:
        shutil.rmtree(table, ignore_errors=True)
        rows.write.format(source).save(str(table))

    def query(sql: str) -> list[Any]:
        return spark.sql(sql).collect()

    seconds = {"write": median_seconds(write, runs)}
    spark.read.format(source).load(str(table)).createOrReplaceTempView("lineitem")
    seconds |= {name: median_seconds(partial(query, sql), runs) for name, sql in QUERIES.items()}
    answers = [sorted(map(str, query(sql))) for sql in QUERIES.values()]
    if source != "lance":
        copy = folder / "copy.lance"

        def copy_table() -> None:
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(table, copy, copy_function=os.link)

        spark.sql(CHANGES).write.parquet(str(folder / "changes"), "overwrite")
        spark.read.parquet(str(folder / "changes")).createOrReplaceTempView("changes")
        changes = changes_to_lance if source == "pennon" else changes_to_parquet
        for name, change in changes(spark, copy).items():
            seconds[name] = median_seconds(change, runs, before=copy_table)
            if name in CHECKS:
                changed = spark.read.format(source).load(str(copy))
                answers.append([str(spark.sql(CHECKS[name], t=changed).first())])
    return {"spark": spark.version, "seconds": seconds, "answers": answers}


def run_apart(python: list[str], folder: Path, runs: int, source: str, **settings: str) -> Any:
    request = json.dumps([source, str(folder), settings, runs])
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1"}
    subprocess.run([*python, __file__, "--measure", request], check=True, env=environment)
    return json.loads((folder / "result.json").read_text())


def fetch_lance_spark(folder: Path) -> Path | None:
    fetch = ["mvn", "-q", "-B", "dependency:copy", f"-Dartifact={LANCE_SPARK}"]
    done = subprocess.run([*fetch, f"-DoutputDirectory={folder}"], cwd=folder, capture_output=True)
    if done.returncode != 0:
        print(f"lance-spark is NOT measured: Maven could not fetch {LANCE_SPARK}")
        return None
    return next(folder.glob("lance-spark-bundle*.jar"))


def compare(folder: Path, runs: int, with_lance_spark: bool) -> dict[str, Any]:
    import pennon.spark

    here = partial(run_apart, [sys.executable], folder, runs)
    results = {"Pennon": here("pennon", **pennon.spark.config()), "Parquet": here("parquet")}
    if with_lance_spark and (jar := fetch_lance_spark(folder)):
        python = ["uv", "run", "--no-project", "--isolated", "--with", ITS_SPARK, "python"]
        there = partial(run_apart, python, folder, runs)
        results["lance-spark"] = there("lance", **{"spark.jars": str(jar)})
        results["Parquet, its Spark"] = there("parquet")
    return results


def report(results: dict[str, Any]) -> None:
    ours = results["Pennon"]
    print(f"{'':32}" + "".join(f"{task:>22}" for task in ours["seconds"]))
    for engine, result in results.items():
        if result["answers"] != ours["answers"][: len(result["answers"])]:
            raise SystemExit(f"{engine} and Pennon give different answers")
        cells = [
            f"{seconds:.3f} s ({seconds / ours['seconds'][task]:.2f}x)"
            for task, seconds in result["seconds"].items()
        ]
        print(f"{engine + ' (' + result['spark'] + ')':32}" + "".join(f"{c:>22}" for c in cells))
    print("In brackets: the time as a multiple of Pennon's.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", default="1", help="TPC-H's scale factor")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-lance-spark", action="store_true")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        source, folder, settings, runs = json.loads(arguments.measure)
        result = measure(source, Path(folder), settings, runs)
        Path(folder, "result.json").write_text(json.dumps(result))
        return
    with tempfile.TemporaryDirectory() as folder:
        generate = ["tpchgen-cli", "parquet", "-s", arguments.scale, "--tables", "lineitem"]
        subprocess.run([*generate, "--output-dir", folder], check=True, capture_output=True)
        report(compare(Path(folder), arguments.runs, not arguments.no_lance_spark))


if __name__ == "__main__":
    main()

"""Finds Pennon's Spark connector for PySpark."""

from __future__ import annotations

from pathlib import Path

__all__ = ["config", "jar"]


def jar() -> str:
    """The path of the connector's jar, for `spark.jars` or `spark-submit --jars`."""
    path = Path(__file__).resolve().with_name("pennon-spark.jar")
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is not there, as this copy of pennon was built without the Spark connector. "
            "In a clone, run `mvn -f spark package` and then `pip install .`"
        )
    return str(path)


def config() -> dict[str, str]:
    """The settings that load the connector: `SparkSession.builder.config(map=config())`."""
    return {"spark.jars": jar(), "spark.sql.extensions": "pennon.spark.PennonExtensions"}

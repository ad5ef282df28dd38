"""Finds Pennon's Spark connector for PySpark."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

__all__ = ["config", "jar"]

# `SparkVersions.java` has the same list.
_SUPPORTED = ("3.5", "4.0", "4.1", "4.2", "4.3")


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
    if find_spec("pyspark"):
        from pyspark import __version__ as version

        if ".".join(version.split(".")[:2]) not in _SUPPORTED:
            known = ", ".join(_SUPPORTED)
            raise RuntimeError(
                f"Pennon's connector runs on Spark {known}, and this is Spark {version}"
            )
    return {"spark.jars": jar(), "spark.sql.extensions": "pennon.spark.PennonExtensions"}

"""One Spark session serves every test, as starting it takes longer than most of them."""

import itertools
from dataclasses import dataclass

import lance
import lance.namespace
import pyspark
import pytest
import sessions

# Feast itself needs Spark 4.
collect_ignore = ["test_feast.py"] if pyspark.__version__ < "4" else []

_numbers = itertools.count()


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    """The one folder from which the catalog reads external blobs."""
    return tmp_path_factory.mktemp("outside")


@pytest.fixture(scope="session")
def spark(tmp_path_factory, outside):
    allowed = {"spark.sql.catalog.lance.external_blob_prefixes": str(outside)}
    # Spark's own parser and plans need this much for a list of 200,000 keys.
    memory = {"spark.driver.memory": "3g"}
    # Two threads, and two attempts at each task.
    session = sessions.start("local[2,2]", tmp_path_factory.mktemp("spark"), **allowed, **memory)
    yield session
    session.stop()


@dataclass
class Table:
    """A name in the catalog, and the path at which pylance can make a table of that name."""

    name: str
    root: str

    def __str__(self):
        return f"lance.default.{self.name}"

    @property
    def path(self):
        return f"{self.root}/{self.name}.lance"

    def write(self, data, **options):
        lance.write_dataset(data, self.path, **options)
        return self

    def dataset(self):
        namespace = lance.namespace.DirectoryNamespace(root=self.root)
        return lance.dataset(namespace_client=namespace, table_id=[self.name])


@pytest.fixture(scope="session")
def new_table(spark):
    return lambda: Table(f"t{next(_numbers)}", spark.conf.get("spark.sql.catalog.lance.root"))


@pytest.fixture
def table(new_table):
    return new_table()


@pytest.fixture
def setting(spark):
    """Changes session settings until the test ends."""
    before = {}

    def change(key, value):
        before.setdefault(key, spark.conf.get(key, None))
        spark.conf.set(key, value)

    yield change
    for key, value in before.items():
        spark.conf.unset(key) if value is None else spark.conf.set(key, value)

"""The example repository, run as its reader would run it, with no Java in reach."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import lance
import pyarrow.parquet as pq
from feast import FeatureStore, FeatureView, FileSource
from repository import Repository

EXAMPLE = Path(__file__).parents[2] / "examples/feast"


def test_the_example_runs_and_agrees_with_the_duckdb_store(tmp_path):
    folder, scripts = shutil.copytree(EXAMPLE, tmp_path / "example"), Path(sys.executable).parent
    environment = {k: v for k, v in os.environ.items() if k != "JAVA_HOME"} | {
        "PATH": str(tmp_path)
    }
    subprocess.run([scripts / "feast", "apply"], cwd=folder, env=environment, check=True)
    printed = subprocess.check_output(
        [sys.executable, folder / "run.py"], env=environment, text=True
    )
    assert "'price': [22.0]" in printed and "'embedding': [[2.0, 2.0, 0.5, 0.25]]" in printed
    assert printed.endswith("['Flag halyard', 'Signal flags']\n")

    tables = {path.stem: lance.dataset(path).to_table() for path in folder.glob("data/*.lance")}
    assert {name: len(table) for name, table in tables.items()} == {"products": 9, "training": 5}

    example, ours = runpy.run_path(folder / "run.py"), FeatureStore(str(folder))
    pq.write_table(tables["products"], tmp_path / "products.parquet")
    source = FileSource(path=str(tmp_path / "products.parquet"), timestamp_field="event_timestamp")
    view, entity = ours.get_feature_view("products"), ours.get_entity("product")
    theirs = Repository(tmp_path, "duckdb").store
    theirs.apply(
        [
            entity,
            FeatureView(
                name="products",
                entities=[entity],
                ttl=view.ttl,
                schema=view.features,
                source=source,
            ),
        ]
    )
    order = [("event_timestamp", "ascending"), ("product_id", "ascending")]
    found, expected = (
        store.get_historical_features(example["orders"](), example["FEATURES"])
        .to_arrow()
        .sort_by(order)
        for store in (ours, theirs)
    )
    assert found == expected
    assert tables["training"].sort_by(order).to_pylist() == expected.to_pylist()
    assert expected["price"].to_pylist() == [10.0, 21.0, 32.0, None, None]

"""The Spark examples in the README and the manual work as pasted."""

import sys
from pathlib import Path

import pytest
import sessions

sys.path.append(str(Path(__file__).parents[1] / "python"))
import manual


@pytest.mark.parametrize("page", manual.pages(needs="spark"), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for name, value in sessions.LOOPBACK.items():
        monkeypatch.setenv(name, value)
    quiet = f"--conf spark.ui.enabled=false --driver-java-options '{sessions.QUICK_JVM}'"
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"{quiet} pyspark-shell")
    manual.run_page(page, tmp_path, needs="spark")

"""The Spark examples in the README and the manual work as pasted."""

import manual
import pytest
import sessions


@pytest.mark.parametrize("page", manual.pages(needs="spark"), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for name, value in sessions.LOOPBACK.items():
        monkeypatch.setenv(name, value)
    quiet = f"--conf spark.ui.enabled=false --driver-java-options '{sessions.QUICK_JVM}'"
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"{quiet} pyspark-shell")
    manual.run_page(page, tmp_path, needs="spark")

"""The release builds of the Python package and of the Spark connector share their work."""

import subprocess

from manual import ROOT


def features(package):
    """Those of each crate that is compiled into the package."""
    command = ["cargo", "tree", "--locked", "-p", package, "-e", "normal,no-proc-macro"]
    tree = subprocess.check_output(
        [*command, "--prefix=none", "-f", "{p}|{f}|"], cwd=ROOT, text=True
    )
    return dict(line.split("|")[:2] for line in tree.splitlines())


def test_crates_have_the_same_features_in_both():
    python, spark = features("pennon-python"), features("pennon-jni")
    shared = python.keys() & spark.keys()
    assert len(shared) > 200
    assert {name: spark[name] for name in shared} == {name: python[name] for name in shared}

"""The connector's Java packages depend on each other in one direction."""

import re
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "spark/src/main/java/pennon/spark"

# Each may use those before it. The exception lies in the top package, where users name it.
LAYERS = ["PennonException", "versions", "bridge", "read", "write", "catalog"]
LAYERS += ["search", "blob", "sql"]
ENTRY_POINTS = ["PennonCatalog", "PennonExtensions", "PennonSource"]


def uses(source):
    """The packages, and the classes of the top package, that a file's code names."""
    code = re.sub(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|//[^\n]*', "", source.read_text(), flags=re.DOTALL)
    return set(re.findall(r"\bpennon\.spark\.(\w+|\*)", code) + re.findall(r"\bPennon\w+", code))


def test_the_top_package_holds_only_the_layers_and_what_users_name():
    assert {path.stem for path in SOURCES.iterdir()} == {*LAYERS, *ENTRY_POINTS, "package-info"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_uses_only_those_below_it(layer):
    sources = [*SOURCES.glob(f"{layer}.java"), *SOURCES.glob(f"{layer}/**/*.java")]
    allowed = set(LAYERS[: LAYERS.index(layer) + 1])
    assert sources
    assert [(path.name, name) for path in sources for name in uses(path) - allowed] == []

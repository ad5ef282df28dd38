"""`import lance` as Pennon, and the libraries that import it themselves."""

import subprocess
import sys
from pathlib import Path

import lance
import pytest
from side_tools import ROOT, pip, searching, stand_in, with_neighbours


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_ray_daft_and_hugging_face_work_without_pylance(tmp_path):
    python, settings = with_neighbours(tmp_path)
    tables, cases = tmp_path / "tables", Path(__file__).with_name("neighbour_cases.py")
    environment = searching(*stand_in(tmp_path / "name")) | settings
    arguments = ["-q", "-p", "no:cacheprovider", "--basetemp", tables, cases]
    arguments += ["-o", "tmp_path_retention_policy=all"]
    done = run(python, "-m", "pytest", *arguments, env=environment, cwd=tmp_path)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    written = [versions.parent for versions in tables.glob("*0/*/_versions")]
    assert len(written) >= 8
    for table in map(lance.dataset, written):
        table.validate()
        assert table.to_table().num_rows == table.count_rows() > 0


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """An interpreter with nothing but the package."""
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    subprocess.run(pip("--python", folder, "--no-cache", ROOT / "python" / "as-lance"), check=True)
    return folder / "bin" / "python"


def test_it_says_that_pennon_is_missing(bare):
    assert "install Pennon itself" in run(bare, "-I", "-c", "import lance").stderr


@pytest.mark.parametrize("place", ["insert(0, ", "append("], ids=["before", "after"])
def test_it_says_that_pylance_is_there_too(bare, place):
    packages = str(Path(lance.__file__).parents[1])
    done = run(bare, "-I", "-c", f"import sys; sys.path.{place}{packages!r}); import lance")
    assert "ImportError: pylance and pennon-as-lance are both installed" in done.stderr

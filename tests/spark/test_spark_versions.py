"""One jar serves every supported Spark, and any other gets one message."""

import re
import subprocess
import zipfile
from pathlib import Path

import pyspark
import pytest

import pennon.spark

JARS = Path(pyspark.__file__).with_name("jars")
# `CatalogForms` uses these only in a method that no older Spark calls.
ONLY_NEWEST = re.compile(r"catalog\.(TableContext|TimeTravel)\b")


def java(*arguments, first="", **options):
    paths = ":".join(filter(None, [str(first), f"{JARS}/*", pennon.spark.jar()]))
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", paths, *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.short
def test_all_that_the_jar_names_is_in_this_spark():
    with zipfile.ZipFile(pennon.spark.jar()) as jar:
        own = [name[:-6].replace("/", ".") for name in jar.namelist() if name.endswith(".class")]
    listing = ["javap", "-v", "-p", "-cp", pennon.spark.jar(), *own]
    pools = subprocess.run(listing, capture_output=True, text=True, check=True).stdout
    references = set()
    for text in re.findall(r"= (?:Class|\w+ref) .*// +((?:org|scala|com)/\S+)", pools):
        owner, _, member = text.replace('"', "").partition(".")
        references.add(f"{owner.replace('/', '.')} {member.replace(':', ' ')}".strip())
    assert len(references) > 500
    references |= {f"{name} implements" for name in own if not name.endswith("Catalog")}
    absent = "scala.Option absent ()V"
    checked = java(Path(__file__).with_name("Linkage.java"), input="\n".join([*references, absent]))
    assert checked.returncode == 0, checked.stderr
    assert [it for it in checked.stdout.splitlines() if not ONLY_NEWEST.search(it)] == [absent]


@pytest.mark.parametrize("version", ["3.4.4", "4.30.0", "5.0.0"])
def test_another_spark_is_refused_by_name(version, monkeypatch, tmp_path):
    message = f"runs on Spark 3.5, 4.0, 4.1, 4.2, 4.3, and this is Spark {version}"
    monkeypatch.setattr(pyspark, "__version__", version)
    with pytest.raises(RuntimeError, match=message):
        pennon.spark.config()

    (tmp_path / "spark-version-info.properties").write_text(f"version={version}")
    (tmp_path / "Load.java").write_text("""
        class Load {
          public static void main(String[] none) {
            new pennon.spark.PennonExtensions().apply(null);
          }
        }""")
    assert message in java(tmp_path / "Load.java", first=tmp_path).stderr

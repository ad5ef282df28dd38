"""Packages that cannot share the test environment, installed once below `target/test-tools`."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "target" / "test-tools"


def installed(name, *commands):
    """The folder that `commands`, each given its path last, have filled."""
    folder = FOLDER / name
    done = folder / "installed"
    if not done.exists():
        shutil.rmtree(folder, ignore_errors=True)
        for command in commands:
            subprocess.run([*command, folder], check=True)
        done.touch()
    return folder


def pip(*arguments):
    return [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--system-certs", *arguments]


def searching(*folders):
    """An environment for a Python process that imports from these folders first."""
    paths = [*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def with_pylance(version):
    """An environment in which this interpreter's `import lance` gives that release."""
    install = pip("--python", sys.executable, "--no-deps", f"pylance=={version}", "--target")
    return searching(installed(f"pylance-{version}", install))


def with_torch():
    """An interpreter and an environment that can import torch, and all that this one can.

    On Linux PyPI's torch brings gigabytes of CUDA. conda-forge's build for CPUs is 200 MB, but
    needs its own C++ runtime, and so its own interpreter.
    """
    if importlib.util.find_spec("torch"):
        return sys.executable, os.environ
    assert shutil.which("micromamba"), "the torch tests need either torch or micromamba installed"
    python = "{}.{}".format(*sys.version_info)
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    create += [f"python={python}", "pytorch=*=cpu_generic*", "--prefix"]
    packages = [Path(importlib.util.find_spec(name).origin) for name in ("pennon", "pyarrow")]
    folder = installed(f"torch-{python}", create)
    environment = searching(*(package.parents[1] for package in packages))
    if sys.platform == "linux":  # Otherwise a wheel imported earlier loads the system's runtime.
        environment["LD_PRELOAD"] = str(folder / "lib" / "libstdc++.so.6")
    return folder / "bin" / "python", environment


def with_neighbours(home):
    """An interpreter with Ray, Daft and Hugging Face's Datasets but no `lance`, and an environment
    in which they keep to this machine, report to nobody, and write below `home`."""
    libraries = [
        "ray[data]==2.61.0",
        "daft==0.7.26",
        "datasets",
        "lance-namespace",
        "more-itertools",
        "pytest",
    ]
    folder = installed(
        "neighbours",
        [sys.executable, "-m", "venv", "--without-pip"],
        pip(*libraries, "--compile-bytecode", "--python"),
        pip(
            "--no-deps", "lance-ray==0.5.0", "daft-lance==0.6.0", "--python"
        ),  # They ask for pylance.
    )
    # Without this file Ray asks the clouds' metadata services where it runs, reports or none.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    off = "DAFT_PROGRESS_BAR HF_UPDATE_DOWNLOAD_COUNTS RAY_USAGE_STATS_ENABLED"
    off += " RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # On any system, this keeps Ray to 127.0.0.1.
    on = "AWS_EC2_METADATA_DISABLED DO_NOT_TRACK HF_DATASETS_OFFLINE"
    on += " HF_HUB_DISABLE_TELEMETRY HF_HUB_OFFLINE"
    settings = dict.fromkeys(off.split(), "0") | dict.fromkeys(on.split(), "true")
    return folder / "bin" / "python", settings | {
        "HOME": str(home),
        "HF_HOME": str(home),
        "RAY_ADDRESS": "local",
    }


def stand_in(folder):
    """Installs `python/as-lance` there, and gives the folders from which `lance` is then Pennon."""
    package = ROOT / "python" / "as-lance"
    subprocess.run(
        pip("--python", sys.executable, "--no-cache", "--target", folder, package), check=True
    )
    return folder, Path(importlib.util.find_spec("pennon").origin).parents[1]

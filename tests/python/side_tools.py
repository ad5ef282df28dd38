"""Packages that cannot share the test environment, installed once below `target/test-tools`."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "target" / "test-tools"


def installed(name, command):
    """The folder that `command`, given its path last, has filled."""
    folder = FOLDER / name
    done = folder / "installed"
    if not done.exists():
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([*command, folder], check=True)
        done.touch()
    return folder


def searching(*folders):
    """An environment for a Python process that imports from these folders first."""
    paths = [*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def with_pylance(version):
    """An environment in which this interpreter's `import lance` gives that release."""
    install = ["uv", "pip", "install", "--quiet", "--system-certs", "--python", sys.executable]
    install += ["--no-deps", f"pylance=={version}", "--target"]
    return searching(installed(f"pylance-{version}", [sys.executable, "-m", *install]))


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

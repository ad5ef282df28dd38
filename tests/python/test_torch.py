"""Runs what needs the real PyTorch, in an interpreter that has it."""

import subprocess
from pathlib import Path

from side_tools import with_torch


def test_with_real_torch():
    python, environment = with_torch()
    cases = Path(__file__).with_name("torch_cases.py")
    done = subprocess.run(
        [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr

"""Runs the examples in the README and in `docs/`.

The `python` and `console` blocks of a page run in order, in one process and one fresh folder. In a
`console` block the lines that start with `$ ` are commands, and the rest show their output.

A comment on the line before a block changes that. `<!-- not run -->` is for one that needs a server
or an account, which is only compiled. `<!-- needs spark -->` and `<!-- needs torch -->` leave the
block to the tests that have that library, which run it along with the page's ordinary blocks.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
BLOCK = re.compile(
    r"^(?: *<!-- (?P<mark>not run|needs \w+) -->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


def examples(page):
    """The mark, the language and the code of each, padded so that line numbers are the page's."""
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        if block["language"] in ("python", "console"):
            padding = "\n" * text.count("\n", 0, block.start("code"))
            yield block["mark"], block["language"], padding + textwrap.dedent(block["code"])


def pages(needs=None):
    """The pages with examples, or with examples that need that library."""
    found = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    wanted = lambda mark: needs is None or mark == f"needs {needs}"  # noqa: E731
    return [page for page in found if any(wanted(mark) for mark, _, _ in examples(page))]


def run_page(page, folder, needs=None):
    shutil.copytree(ROOT / "examples", folder / "examples")
    paths = map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    done = subprocess.run(
        [sys.executable, __file__, Path(page).resolve(), f"needs {needs}"],
        cwd=folder,
        env=os.environ | NO_TELEMETRY | {"PYTHONPATH": os.pathsep.join(paths)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-6000:]


def run_commands(code):
    command = f'pennon() {{ {shlex.quote(sys.executable)} -m pennon "$@"; }}'
    for line in re.findall(r"^\$ ((?:.*\\\n)*.*)", code, re.MULTILINE):
        subprocess.run(["bash", "-o", "pipefail", "-c", f"{command}\n{line}"], check=True)


def run_here(page, wanted):
    names = {"__name__": "__main__"}
    for mark, language, code in examples(page):
        program = compile(code, page, "exec") if language == "python" else None
        if mark in (None, wanted):
            exec(program, names) if program else run_commands(code)


if __name__ == "__main__":
    run_here(Path(sys.argv[1]), sys.argv[2])

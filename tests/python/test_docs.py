"""The examples in the README and the manual work as printed."""

import pytest
from manual import pages, run_page


@pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("block", ["```python\nassert 1 == 2\n```", "```console\n$ pennon zz\n```"])
def test_a_broken_example_is_noticed(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"# Title\n\n```text\nignored\n```\n\n{block}\n")
    with pytest.raises(AssertionError, match=r"line 8|pennon zz"):
        run_page(page, tmp_path)

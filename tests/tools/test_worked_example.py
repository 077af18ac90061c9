"""The page on adding an event quotes the source as it is."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_step_quotes_the_file_that_it_names():
    page = (ROOT / "docs/adding-an-event.md").read_text()
    steps = re.findall(r"\*\* in `([^`]+)`.*?```\w+\n(.*?)```", page, re.DOTALL)
    assert len(steps) == 6
    for path, code in steps:
        assert code in (ROOT / path).read_text(), path

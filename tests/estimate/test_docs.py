import doctest
from pathlib import Path

from streamproc.estimate import fleet


def test_the_examples_in_the_manual_and_the_docstrings_run():
    page = Path(__file__).parents[2] / "docs" / "estimators.md"
    for result in (
        doctest.testfile(str(page), module_relative=False, encoding="utf-8"),
        doctest.testmod(fleet),
    ):
        assert result.attempted
        assert not result.failed
